import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Picker } from '../../../shared/protocol/desktop.ts';
import { Prompt } from './prompt.tsx';

interface Props<Kind> {
  picker: Extract<Picker, { kind: Kind }>;
  /** Null leaves the page's value as it is. */
  onPick(value: string | null): void;
}

function List({ picker: { options, value }, onPick }: Props<'list'>) {
  const list = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => list.current?.querySelector<HTMLElement>('[aria-selected=true]:enabled')?.focus(), []);
  const moveFocus = (event: KeyboardEvent) => {
    const items = [...(list.current?.querySelectorAll<HTMLElement>('button:enabled') ?? [])];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    items[items.indexOf(event.target as HTMLElement) + step]?.focus();
  };
  return (
    <Prompt title="Choose from the page's list" onCancel={() => onPick(null)}>
      <div ref={list} class="options" role="listbox" aria-label="Options" onKeyDown={moveFocus}>
        {options.map((option) => (
          <button
            key={option.value}
            type="button"
            class="quiet"
            role="option"
            aria-selected={option.value === value}
            disabled={option.isDisabled}
            onClick={() => onPick(option.value)}
          >
            <span class="clip">{option.label || '(empty)'}</span>
          </button>
        ))}
      </div>
    </Prompt>
  );
}

/** The viewer's own browser supplies the calendar, the clock or the palette. */
function Field({ picker: { kind: _, value: initial, ...attributes }, onPick }: Props<'field'>) {
  const [value, setValue] = useState(initial);
  return (
    <Prompt
      title="Choose a value for the page"
      action="OK"
      onSubmit={() => onPick(value)}
      onCancel={() => onPick(null)}
    >
      <input
        aria-label="Value"
        {...attributes}
        value={value}
        onInput={(event) => setValue(event.currentTarget.value)}
      />
    </Prompt>
  );
}

export function PagePicker({ picker, onPick }: Props<Picker['kind']>) {
  return picker.kind === 'list' ? <List picker={picker} onPick={onPick} /> : <Field picker={picker} onPick={onPick} />;
}
