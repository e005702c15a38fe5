import { useState } from 'preact/hooks';
import type { PageDialog } from '../../../shared/protocol/desktop.ts';
import { Prompt } from './prompt.tsx';

/** A site's alert, confirm or prompt. */
export function PageQuestion({
  dialog,
  onAnswer,
}: {
  dialog: PageDialog;
  onAnswer(accept: boolean, text: string): void;
}) {
  const [text, setText] = useState(dialog.defaultText);
  return (
    <Prompt
      title="The page says"
      action="OK"
      hasCancel={dialog.kind !== 'alert'}
      onSubmit={() => onAnswer(true, text)}
      onCancel={() => onAnswer(false, '')}
    >
      <p class="quoted">{dialog.kind === 'beforeunload' ? 'Leave this page? Changes may be lost.' : dialog.message}</p>
      {dialog.kind === 'prompt' && (
        <input aria-label="Answer" value={text} onInput={(event) => setText(event.currentTarget.value)} />
      )}
    </Prompt>
  );
}
