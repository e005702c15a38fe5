import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { PageDialog } from '../../../shared/protocol/desktop.ts';

/** A site's alert, confirm or prompt. The site chooses the text, so it must not look like one of our own dialogs. */
export function PageQuestion({
  dialog,
  onAnswer,
}: {
  dialog: PageDialog;
  onAnswer(accept: boolean, text: string): void;
}) {
  const [text, setText] = useState(dialog.defaultText);
  const form = useRef<HTMLFormElement>(null);
  useLayoutEffect(() => form.current?.querySelector<HTMLElement>('input, [type=submit]')?.focus(), []);
  const submit = (event: Event) => {
    event.preventDefault();
    onAnswer(true, text);
  };
  return (
    <div class="veil" role="alertdialog" aria-label="The page says">
      <form ref={form} class="card padded" onSubmit={submit}>
        <h2>The page says</h2>
        <p class="quoted">
          {dialog.kind === 'beforeunload' ? 'Leave this page? Changes may be lost.' : dialog.message}
        </p>
        {dialog.kind === 'prompt' && (
          <input aria-label="Answer" value={text} onInput={(event) => setText(event.currentTarget.value)} />
        )}
        <div class="buttons">
          {dialog.kind !== 'alert' && (
            <button type="button" onClick={() => onAnswer(false, '')}>
              Cancel
            </button>
          )}
          <button type="submit" class="primary">
            OK
          </button>
        </div>
      </form>
    </div>
  );
}
