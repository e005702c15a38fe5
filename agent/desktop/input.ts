import type { CDPSession, Protocol } from 'puppeteer-core';
import type { ViewerMessage } from '../../shared/protocol/desktop.ts';

export type Input = Extract<ViewerMessage, { type: 'mouse' | 'wheel' | 'key' | 'text' }>;

/** Alt, Control or Meta. With one of them a key is a shortcut, and types nothing. */
const SHORTCUT = 0b111;

function textOf(key: string, modifiers: number): string | undefined {
  if (modifiers & SHORTCUT) return undefined;
  if (key === 'Enter') return '\r';
  return [...key].length === 1 ? key : undefined;
}

/** `page` is the size that the viewer's picture stands for. */
export function dispatch(session: CDPSession, input: Input, page: { width: number; height: number }): Promise<void> {
  if (input.type === 'text') return session.send('Input.insertText', { text: input.text });
  const { modifiers } = input;
  if (input.type === 'key') {
    const { key, code, down, keyCode: windowsVirtualKeyCode } = input;
    const text = down ? textOf(key, modifiers) : undefined;
    const type = !down ? 'keyUp' : text ? 'keyDown' : 'rawKeyDown';
    return session.send('Input.dispatchKeyEvent', { type, key, code, text, modifiers, windowsVirtualKeyCode });
  }
  const what: Omit<Protocol.Input.DispatchMouseEventRequest, 'x' | 'y'> =
    input.type === 'wheel'
      ? { type: 'mouseWheel', deltaX: input.deltaX, deltaY: input.deltaY }
      : { type: input.action, button: input.button, clickCount: input.clickCount };
  return session.send('Input.dispatchMouseEvent', {
    ...what,
    modifiers,
    x: input.x * page.width,
    y: input.y * page.height,
  });
}
