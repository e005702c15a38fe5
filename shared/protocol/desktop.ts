import * as z from 'zod';
import { ErrorCode } from './errors.ts';

// The Desktop's sockets. The server relays between a viewer and an orb. A binary message is one JPEG frame.

/** A browser offers this subprotocol, with a desktop link's token as a second one. */
export const DESKTOP_SUBPROTOCOL = 'amp-profile-desktop';
export const MAX_PASTE_LENGTH = 100_000;
export const MAX_DESKTOP_MESSAGE_BYTES = 4 * 2 ** 20;

/** Alt 1, Control 2, Meta 4, Shift 8. */
const modifiers = z.int().min(0).max(15);
/** From 0 to 1 across the frame, so that a viewer may show it at any size. */
const point = { x: z.number().min(0).max(1), y: z.number().min(0).max(1) };
const Name = z.string().max(64);
/** A `file:` or `chrome:` page would show the orb's token and the saved passwords. */
const WebAddress = z.url({ protocol: /^https?$/ }).max(MAX_PASTE_LENGTH);

export const ScreenSize = z.object({ width: z.int().min(200).max(1920), height: z.int().min(200).max(1200) });
export type ScreenSize = z.infer<typeof ScreenSize>;

export const ViewerMessage = z.discriminatedUnion('type', [
  /** Flow control: the viewer has drawn a frame, so the orb may send the next. */
  z.object({ type: z.literal('seen') }),
  z.object({
    type: z.literal('mouse'),
    action: z.enum(['mousePressed', 'mouseReleased', 'mouseMoved']),
    ...point,
    button: z.enum(['none', 'left', 'middle', 'right']),
    clickCount: z.int().min(0).max(3),
    modifiers,
  }),
  z.object({ type: z.literal('wheel'), ...point, deltaX: z.number(), deltaY: z.number(), modifiers }),
  z.object({
    type: z.literal('key'),
    down: z.boolean(),
    key: Name,
    code: Name,
    keyCode: z.int().min(0).max(255),
    modifiers,
  }),
  z.object({ type: z.literal('text'), text: z.string().max(MAX_PASTE_LENGTH) }),
  z.object({ type: z.literal('paste'), text: z.string().max(MAX_PASTE_LENGTH) }),
  /** Asks for the selected text, which comes back as `copied`. */
  z.object({ type: z.literal('copy') }),
  /** Answers a picker. Null closes it. */
  z.object({ type: z.literal('pick'), value: Name.nullable() }),
  z.object({
    type: z.literal('authenticate'),
    credentials: z.object({ username: z.string().max(1000), password: z.string().max(1000) }).nullable(),
  }),
  /** The viewer has a small screen, for which the page is laid out while it is shown. */
  z.object({ type: z.literal('resize'), screen: ScreenSize }),
  z.object({ type: z.literal('navigate'), url: WebAddress }),
  z.object({ type: z.literal('go'), to: z.enum(['back', 'forward', 'reload', 'stop']) }),
  z.object({ type: z.literal('open-tab'), url: WebAddress.optional() }),
  z.object({ type: z.literal('select-tab'), id: Name }),
  z.object({ type: z.literal('close-tab'), id: Name }),
  z.object({ type: z.literal('answer'), accept: z.boolean(), text: z.string().max(MAX_PASTE_LENGTH) }),
]);
export type ViewerMessage = z.infer<typeof ViewerMessage>;

export const PageDialog = z.object({
  kind: z.enum(['alert', 'confirm', 'prompt', 'beforeunload']),
  message: z.string(),
  defaultText: z.string(),
});
export type PageDialog = z.infer<typeof PageDialog>;

/** A list, or a field such as a date, whose own picker the screencast cannot show. */
export const Picker = z.discriminatedUnion('kind', [
  z.object({
    kind: z.literal('list'),
    value: z.string(),
    options: z.array(z.object({ value: z.string(), label: z.string(), isDisabled: z.boolean() })),
  }),
  z.object({
    kind: z.literal('field'),
    type: z.enum(['date', 'datetime-local', 'month', 'week', 'time', 'color']),
    value: z.string(),
    min: z.string(),
    max: z.string(),
  }),
]);
export type Picker = z.infer<typeof Picker>;

/** A wrong password leads to a new challenge, with a new `id`. */
export const AuthChallenge = z.object({ id: z.string(), origin: z.string(), realm: z.string() });
export type AuthChallenge = z.infer<typeof AuthChallenge>;

/** Sent on each change, and again every few seconds to show that the orb is still there. */
export const DesktopView = z.object({
  type: z.literal('view'),
  tabs: z.array(z.object({ id: Name, title: z.string(), url: z.string(), isOutsideProfile: z.boolean() })),
  activeId: Name.nullable(),
  // The rest is about the active tab.
  dialog: PageDialog.nullable(),
  picker: Picker.nullable(),
  challenge: AuthChallenge.nullable(),
  /** The address that has been asked for and has not answered yet. */
  loading: z.string().nullable(),
  hasCrashed: z.boolean(),
});
export type DesktopView = z.infer<typeof DesktopView>;

export const DesktopMessage = z.discriminatedUnion('type', [
  DesktopView,
  z.object({ type: z.literal('copied'), text: z.string() }),
  /** After a click: whether the focused element takes text, so that a phone knows whether to show its keyboard. */
  z.object({ type: z.literal('clicked'), takesText: z.boolean() }),
  z.object({ type: z.literal('error'), code: ErrorCode, message: z.string() }),
]);
export type DesktopMessage = z.infer<typeof DesktopMessage>;
