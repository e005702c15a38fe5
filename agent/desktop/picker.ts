import type { Picker } from '../../shared/protocol/desktop.ts';

// Chrome draws a list or a date picker in a window of its own, which the screencast does not show. The viewer therefore
// shows its own. These functions run in the page, on the focused element.

export function openPickerOf(this: Element): Picker | null {
  const [maxOptions, maxLength] = [3000, 200];
  if (!this.matches(':is(:open)')) return null;
  if (this instanceof HTMLSelectElement) {
    // Chrome draws a list with this style inside the page.
    if (getComputedStyle(this).appearance === 'base-select') return null;
    const options = [...this.options].slice(0, maxOptions).flatMap((option, index) => {
      const group = option.closest('optgroup')?.label;
      const label = (group ? `${group}: ${option.label}` : option.label).slice(0, maxLength);
      return option.hidden ? [] : { value: String(index), label, isDisabled: option.matches(':disabled') };
    });
    return { kind: 'list', options, value: String(this.selectedIndex) };
  }
  if (!(this instanceof HTMLInputElement)) return null;
  const type = (['date', 'datetime-local', 'month', 'week', 'time', 'color'] as const).find(
    (each) => each === this.type,
  );
  return type ? { kind: 'field', type, value: this.value, min: this.min, max: this.max } : null;
}

/** `value` is an option's index, or a field's value. */
export function pick(this: Element, value: string): void {
  if (this instanceof HTMLSelectElement) {
    if (this.selectedIndex === Number(value) || !this.options[Number(value)]?.matches(':enabled')) return;
    this.selectedIndex = Number(value);
  } else if (this instanceof HTMLInputElement) this.value = value;
  for (const type of ['input', 'change'])
    this.dispatchEvent(new Event(type, { bubbles: true, composed: type === 'input' }));
}

export function takesText(this: Element): boolean {
  return this.matches(':read-write');
}
