import type { ComponentChildren } from 'preact';
import { useId } from 'preact/hooks';

interface SwitchProps {
  label: string;
  checked: boolean;
  onChange(checked: boolean): void;
  /** A description of the switch, or the reason why it is disabled. */
  children?: ComponentChildren;
}

/** A switch that shows the server's value, and moves only after the server has accepted a change. */
export function Switch({ label, checked, onChange, children }: SwitchProps) {
  const id = useId();
  return (
    <div class={children ? 'setting' : 'toggle'}>
      <button
        type="button"
        id={id}
        class="switch"
        role="switch"
        aria-checked={checked}
        aria-describedby={children ? `${id}-help` : undefined}
        onClick={() => onChange(!checked)}
      />
      <label for={id}>{label}</label>
      {children && (
        <div id={`${id}-help`} class="help">
          {children}
        </div>
      )}
    </div>
  );
}
