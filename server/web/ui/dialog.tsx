import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { messageOf, refresh } from '../lib/api.ts';
import { Observable, useObservable } from '../lib/observable.ts';

/** A dialog that opens by itself ignores answers for this long, since an early click was meant for the page below. */
const UNREAD_MS = 750;

const shown = new Observable<VNode | null>(null);

/** Shows a dialog, in place of any other that was opened this way. */
export const openDialog = (dialog: VNode) => shown.set(dialog);
const closeDialog = () => shown.set(null);

export function DialogHost() {
  return useObservable(shown);
}

export interface DialogProps {
  title: string;
  /** The label of the button that submits. */
  action: string;
  /** The label of the cancel button. Null for a dialog that only informs. */
  cancel?: string | null;
  isDangerous?: boolean;
  /** The dialog opens by itself. It lies in the page without blocking it or taking the focus, and only its buttons close it. */
  isUnasked?: boolean;
  /** The dialog closes when this succeeds, and shows the error when it fails. */
  onSubmit?(): Promise<unknown>;
  onCancel?(): void;
  /** If this is a function, it gets the error and renders it itself. */
  children: ComponentChildren | ((error: string | undefined) => ComponentChildren);
}

/** The first click of a double click may have opened this dialog, or answered the one before it. */
function ignoreSecondClick(event: MouseEvent): void {
  if (event.detail < 2) return;
  event.preventDefault();
  event.stopPropagation();
}

export function Dialog({ title, action, cancel = 'Cancel', onCancel = closeDialog, children, ...props }: DialogProps) {
  const id = useId();
  const element = useRef<HTMLDialogElement>(null);
  const [error, setError] = useState<string>();
  const [isBusy, setBusy] = useState(false);
  const [isUnread, setUnread] = useState(!!props.isUnasked);

  useEffect(() => {
    const timer = setTimeout(() => setUnread(false), UNREAD_MS);
    return () => clearTimeout(timer);
  }, []);
  useLayoutEffect(() => {
    const dialog = element.current;
    if (props.isUnasked) return undefined;
    dialog?.showModal();
    dialog?.querySelector('input')?.select();
    // Closing gives the focus back to where it came from.
    return () => dialog?.close();
  }, []);

  const submit = async (event: Event) => {
    event.preventDefault();
    if (isBusy || isUnread) return;
    const opened = shown.value;
    setBusy(true);
    try {
      await props.onSubmit?.();
      if (!props.isUnasked && shown.value === opened) closeDialog();
      refresh();
    } catch (failure) {
      setError(messageOf(failure));
    }
    setBusy(false);
  };
  const dismiss = (event: Event) => {
    event.preventDefault();
    if (!props.isUnasked) onCancel();
  };

  return (
    <dialog
      ref={element}
      aria-labelledby={id}
      tabIndex={-1}
      open={props.isUnasked}
      class={props.isUnasked ? 'inline' : undefined}
      onKeyDown={(event) => event.key === 'Escape' && dismiss(event)}
      onCancel={dismiss}
    >
      <form onSubmit={submit} onInput={() => setError(undefined)} noValidate>
        <h2 id={id}>{title}</h2>
        {typeof children === 'function' ? children(error) : children}
        {error && typeof children !== 'function' && (
          <p class="error" role="alert">
            {error}
          </p>
        )}
        <div class="buttons" onClickCapture={ignoreSecondClick}>
          {cancel && (
            <button type="button" disabled={isUnread} onClick={onCancel}>
              {cancel}
            </button>
          )}
          <button type="submit" class={props.isDangerous ? 'danger' : 'primary'} disabled={isUnread} aria-busy={isBusy}>
            {action}
          </button>
        </div>
      </form>
    </dialog>
  );
}

/** Asks before something is erased or cannot be taken back. */
export function confirmThen(
  title: string,
  consequence: string,
  action: string,
  onSubmit: () => Promise<unknown>,
): void {
  openDialog(
    <Dialog key={title} title={title} action={action} isDangerous onSubmit={onSubmit}>
      <p>{consequence}</p>
    </Dialog>,
  );
}
