// The viewer's clipboard is not the orb's, so text crosses as messages. These functions run in the page, on the focused element.

/** Returns false if the page has handled the text itself, as boxes for a one-time code do. */
export function firePaste(this: Element, text: string): boolean {
  const clipboardData = new DataTransfer();
  clipboardData.setData('text/plain', text);
  return this.dispatchEvent(
    new ClipboardEvent('paste', { clipboardData, bubbles: true, cancelable: true, composed: true }),
  );
}

/** As in Chrome, nothing is copied out of a password field. */
export function selectedText(this: Element): string {
  return this instanceof HTMLInputElement && this.type === 'password' ? '' : String(getSelection() ?? '');
}
