import { useRef } from 'preact/hooks';
import { MAX_PASTE_LENGTH } from '../../../shared/protocol/desktop.ts';
import type { DesktopSession } from './session.ts';

const BUTTONS = ['left', 'middle', 'right'] as const;
const LINE_PIXELS = 40;
/** The key code that browsers report while an input method or a phone's keyboard is composing. */
const COMPOSING = 229;
/** Stays in the hidden field, since a phone's keyboard reports no Backspace in an empty one. */
const FILLER = '\u200b';
const BACKSPACE = { type: 'key', key: 'Backspace', code: 'Backspace', keyCode: 8, modifiers: 0 } as const;

function historyStepOf({ key, altKey }: KeyboardEvent): 'back' | 'forward' | 'reload' | undefined {
  if (key === 'F5') return 'reload';
  return altKey ? ({ ArrowLeft: 'back', ArrowRight: 'forward' } as const)[key] : undefined;
}

/** The orb runs Linux, where Control does what Command does on a Mac. AltGr only chooses a character. */
function modifiersOf(event: MouseEvent | KeyboardEvent): number {
  const shift = event.shiftKey ? 8 : 0;
  if (event.getModifierState('AltGraph')) return shift;
  return (event.altKey ? 1 : 0) | (event.ctrlKey || event.metaKey ? 2 : 0) | shift;
}

function pointOf(event: MouseEvent) {
  const box = (event.currentTarget as Element).getBoundingClientRect();
  const within = (offset: number, size: number) => Math.min(1, Math.max(0, offset / size));
  const [x, y] = [within(event.clientX - box.left, box.width), within(event.clientY - box.top, box.height)];
  return { x, y, modifiers: modifiersOf(event) };
}

/** The video frame, and a hidden text field that has the keyboard focus, so that paste and input methods work. */
export function Screen({ session, onLeave }: { session: DesktopSession; onLeave(): void }) {
  const keyboard = useRef<HTMLTextAreaElement>(null);
  const { send } = session;
  const isTouching = useRef(false);
  // A phone opens its keyboard only during a tap, so every tap opens it, and it is closed again where it is of no use.
  session.onClicked = (takesText) => isTouching.current && !takesText && keyboard.current?.blur();

  const press = (action: 'mousePressed' | 'mouseReleased') => (event: MouseEvent) => {
    event.preventDefault();
    keyboard.current?.focus({ preventScroll: true });
    const button = BUTTONS[event.button];
    // A finger arrives with no movement, but pages and Chrome's own controls expect the pointer to be over them first.
    if (isTouching.current && action === 'mousePressed')
      send({ type: 'mouse', action: 'mouseMoved', ...pointOf(event), button: 'none', clickCount: 0 });
    if (button) send({ type: 'mouse', action, ...pointOf(event), button, clickCount: Math.min(3, event.detail) });
  };
  const move = (event: PointerEvent) => {
    if (event.pointerType === 'touch') {
      send({ type: 'wheel', ...pointOf(event), deltaX: -event.movementX, deltaY: -event.movementY });
    } else {
      const button = event.buttons & 1 ? 'left' : 'none';
      send({ type: 'mouse', action: 'mouseMoved', ...pointOf(event), button, clickCount: 0 });
    }
  };
  const scroll = (event: WheelEvent) => {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : LINE_PIXELS;
    send({ type: 'wheel', ...pointOf(event), deltaX: event.deltaX * unit, deltaY: event.deltaY * unit });
  };

  const key = (event: KeyboardEvent) => {
    const { key, code, keyCode } = event;
    const modifiers = modifiersOf(event);
    const isPaste = (modifiers & 2 && key.toLowerCase() === 'v') || (event.shiftKey && key === 'Insert');
    // These reach the field as text instead. So does a character made with a Mac's Option key.
    const isText = event.isComposing || keyCode === COMPOSING || key === 'Dead' || (modifiers & 1 && key.length === 1);
    if (isPaste || isText) return;
    event.preventDefault();
    const [down, to] = [event.type === 'keydown', historyStepOf(event)];
    if (down && modifiers & 2 && /^[cx]$/i.test(key)) session.copy();
    if (key === 'F6') onLeave();
    else if (!to) send({ type: 'key', down, key, code, keyCode, modifiers });
    else if (down) send({ type: 'go', to });
  };
  const paste = (event: ClipboardEvent) => {
    event.preventDefault();
    send({ type: 'paste', text: event.clipboardData?.getData('text/plain').slice(0, MAX_PASTE_LENGTH) ?? '' });
  };
  const reset = () => keyboard.current?.setRangeText(FILLER, 0, keyboard.current.value.length, 'end');
  const sendText = (event: Event) => {
    const field = keyboard.current;
    if (!field || (event instanceof InputEvent && event.isComposing)) return;
    const text = field.value.replace(FILLER, '').slice(0, MAX_PASTE_LENGTH);
    if (text) send({ type: 'text', text });
    else if (!field.value) for (const down of [true, false]) send({ ...BACKSPACE, down });
    reset();
  };

  return (
    <div class="screen">
      <canvas
        ref={(canvas) => {
          session.canvas = canvas;
        }}
        role="img"
        aria-label="The page in the orb's Chrome"
        onPointerDown={(event) => {
          isTouching.current = event.pointerType === 'touch';
          event.currentTarget.setPointerCapture(event.pointerId);
        }}
        onMouseDown={press('mousePressed')}
        onMouseUp={press('mouseReleased')}
        onPointerMove={move}
        onWheel={scroll}
        onContextMenu={(event) => event.preventDefault()}
      />
      <textarea
        ref={keyboard}
        aria-label="Keyboard input for the page. Press F6 to leave."
        autocapitalize="off"
        autocomplete="off"
        spellcheck={false}
        onFocus={reset}
        onPaste={paste}
        onKeyDown={key}
        onKeyUp={key}
        onInput={sendText}
        onCompositionEnd={sendText}
      />
    </div>
  );
}
