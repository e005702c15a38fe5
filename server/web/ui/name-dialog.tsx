import type { ComponentChildren } from 'preact';
import { useId, useState } from 'preact/hooks';
import { PROFILE_NAME_RULE, ProfileName } from '../../../shared/model/names.ts';
import { Dialog, type DialogProps } from './dialog.tsx';

interface NameDialogProps extends Omit<DialogProps, 'onSubmit' | 'children'> {
  initial?: string;
  onSubmit(name: string): Promise<unknown>;
  children?: ComponentChildren;
}

/** Asks for a profile's name, and explains a wrong one beside the field. */
export function NameDialog({ initial = '', onSubmit, children, ...dialog }: NameDialogProps) {
  const id = useId();
  const [name, setName] = useState(initial);
  const submit = async () => {
    if (!ProfileName.safeParse(name.trim()).success) throw new Error(PROFILE_NAME_RULE);
    await onSubmit(name.trim());
  };
  return (
    <Dialog {...dialog} onSubmit={submit}>
      {(error: string | undefined) => (
        <>
          {children && <p>{children}</p>}
          <div class="field">
            <label for={id}>Name</label>
            <input
              id={id}
              value={name}
              onInput={(event) => setName(event.currentTarget.value)}
              autocomplete="off"
              spellcheck={false}
              aria-invalid={!!error}
              aria-describedby={`${id}-help`}
            />
            <p id={`${id}-help`} class={error ? 'error' : 'help'} aria-live="polite">
              {error ?? '3 to 32 letters, digits and hyphens.'}
            </p>
          </div>
        </>
      )}
    </Dialog>
  );
}
