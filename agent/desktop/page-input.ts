import type { CDPSession } from 'puppeteer-core';
import { MAX_PASTE_LENGTH, type Picker, type ViewerMessage } from '../../shared/protocol/desktop.ts';
import { within } from '../util/waiting.ts';
import { firePaste, selectedText } from './clipboard.ts';
import type { FocusFinder, PageElement } from './focused-element.ts';
import { dispatch, type Input } from './input.ts';
import { openPickerOf, pick, takesText } from './picker.ts';

export type InputCommand = Input | Extract<ViewerMessage, { type: 'paste' | 'copy' | 'pick' }>;

/** A page that shows a dialog answers nothing, so no command waits longer than this for the one before it. */
const STEP_MS = 1000;
const ESCAPE = { type: 'key', key: 'Escape', code: 'Escape', keyCode: 27, modifiers: 0, down: true } as const;

export interface InputListener {
  onChange(): void;
  onCopied(text: string): void;
  /** A click has left the focus on an element that does or does not take text. */
  onClicked(takesText: boolean): void;
}

/** Gives one page a viewer's input in order, and stands in for Chrome's pickers and clipboard. */
export class PageInput {
  /** The size that the viewer's picture stands for. */
  size = { width: 0, height: 0 };
  private open?: { picker: Picker; element: PageElement };
  /** The last command that looks at the page. Later input waits for it. */
  private barrier: Promise<unknown> = Promise.resolve();
  private lastEvent: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly session: CDPSession,
    private readonly focus: FocusFinder,
    private readonly listener: InputListener,
  ) {}

  get picker(): Picker | null {
    return this.open?.picker ?? null;
  }

  closePicker(): void {
    this.open = undefined;
    this.listener.onChange();
  }

  async perform(command: InputCommand): Promise<unknown> {
    switch (command.type) {
      case 'paste':
        return this.withFocused(async (element) => {
          if (await element.run(firePaste, command.text)) await this.send({ type: 'text', text: command.text });
        });
      case 'copy':
        return this.withFocused(async (element) =>
          this.listener.onCopied((await element.run(selectedText)).slice(0, MAX_PASTE_LENGTH)),
        );
      case 'pick': {
        const element = this.open?.element;
        this.closePicker();
        return command.value !== null && element?.run(pick, command.value);
      }
    }
    const isClick = command.type === 'mouse' && command.action === 'mouseReleased';
    const isOpeningKey =
      command.type === 'key' && !command.down && [' ', 'Enter', 'ArrowDown', 'F4'].includes(command.key);
    // Keys go to the frame that has the focus, so they must not overtake the click that moves it.
    if (isClick || isOpeningKey) return this.inTurn(() => this.send(command).then(() => this.lookAtFocus(isClick)));
    await this.barrier;
    return this.send(command);
  }

  private send(input: Input): Promise<unknown> {
    const sent = dispatch(this.session, input, this.size);
    this.lastEvent = sent.catch(() => {});
    return sent;
  }

  private withFocused(work: (element: PageElement) => Promise<void>): Promise<unknown> {
    return this.inTurn(async () => {
      await this.lastEvent;
      const element = await this.focus.find();
      if (element) await work(element);
    });
  }

  private inTurn(work: () => Promise<void>): Promise<unknown> {
    this.barrier = this.barrier.then(() => within(STEP_MS, work())).catch(() => {});
    return this.barrier;
  }

  private async lookAtFocus(isClick: boolean): Promise<void> {
    const element = await this.focus.find();
    if (!element) return;
    const [picker, isText] = await Promise.all([element.run(openPickerOf), element.run(takesText)]);
    if (isClick) this.listener.onClicked(isText);
    if (!picker) return;
    // Chrome's own picker would go on taking the keys.
    await this.send(ESCAPE);
    this.open = { picker, element };
    this.listener.onChange();
  }
}
