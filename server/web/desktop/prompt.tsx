import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';

interface PromptProps {
  title: string;
  /** The label of the submit button, if there is one. */
  action?: string;
  hasCancel?: boolean;
  onSubmit?(): void;
  onCancel(): void;
  children: ComponentChildren;
}

/** Something that the page asks, drawn over its picture so that it does not look like one of our own dialogs. */
export function Prompt({ title, action, hasCancel = true, onSubmit, onCancel, children }: PromptProps) {
  const form = useRef<HTMLFormElement>(null);
  useLayoutEffect(
    () => form.current?.querySelector<HTMLElement>('input, [role=option]:enabled, [type=submit]')?.focus(),
    [],
  );
  const submit = (event: Event) => {
    event.preventDefault();
    onSubmit?.();
  };
  return (
    <div class="veil" role="alertdialog" aria-label={title} onKeyDown={({ key }) => key === 'Escape' && onCancel()}>
      <form ref={form} class="card padded" onSubmit={submit}>
        <h2>{title}</h2>
        {children}
        <div class="buttons">
          {hasCancel && (
            <button type="button" onClick={onCancel}>
              Cancel
            </button>
          )}
          {action && (
            <button type="submit" class="primary">
              {action}
            </button>
          )}
        </div>
      </form>
    </div>
  );
}
