import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { Icon } from './icon.tsx';

export interface MenuEntry {
  label: string;
  detail?: string;
  /** A radio item in a group, or a checkbox. */
  role?: 'menuitemradio' | 'menuitemcheckbox';
  checked?: boolean;
  isDangerous?: boolean;
  /** Draws a separator above the item. */
  startsGroup?: boolean;
  onSelect?(): void;
  items?: MenuEntry[];
}

interface MenuProps {
  label: string;
  items: MenuEntry[];
  align?: 'left' | 'right';
  /** The content of the menu's button. */
  children: ComponentChildren;
}

/** A submenu replaces its parent in place, so that it fits any screen. */
export function Menu({ label, items, align = 'right', children }: MenuProps) {
  /** The labels that lead to the open submenu; null while closed. */
  const [trail, setTrail] = useState<string[] | null>(null);
  const root = useRef<HTMLDivElement>(null);
  const button = useRef<HTMLButtonElement>(null);
  const shown = trail?.reduce((level, step) => level.find((item) => item.label === step)?.items ?? [], items);
  const choices = () => [...(root.current?.querySelectorAll<HTMLElement>('[role^=menuitem]') ?? [])];

  useLayoutEffect(() => {
    if (!trail) return;
    const all = choices().slice(trail.length > 0 ? 1 : 0);
    (all.find(({ role, ariaChecked }) => role === 'menuitemradio' && ariaChecked === 'true') ?? all[0])?.focus();
    const closeFromOutside = ({ target }: Event) => root.current?.contains(target as Node) || setTrail(null);
    addEventListener('pointerdown', closeFromOutside);
    return () => removeEventListener('pointerdown', closeFromOutside);
  }, [trail]);

  const close = () => {
    setTrail(null);
    button.current?.focus();
  };
  const goBack = () => trail?.length && setTrail(trail.slice(0, -1));
  const select = (item: MenuEntry) => {
    if (item.items) return setTrail([...(trail ?? []), item.label]);
    close();
    item.onSelect?.();
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const all = choices();
    const at = all.indexOf(document.activeElement as HTMLElement);
    const keys: Record<string, () => unknown> = {
      ArrowDown: () => all[(at + 1) % all.length]?.focus(),
      ArrowUp: () => all.at(Math.max(at, 0) - 1)?.focus(),
      Home: () => all[0]?.focus(),
      End: () => all.at(-1)?.focus(),
      ArrowRight: () => all[at]?.ariaHasPopup && all[at].click(),
      ArrowLeft: goBack,
      Escape: close,
    };
    if (event.key === 'Tab') close();
    if (keys[event.key]) event.preventDefault();
    keys[event.key]?.();
  };

  return (
    <div class="menu" ref={root}>
      <button
        type="button"
        ref={button}
        class="quiet"
        aria-label={label}
        aria-haspopup="menu"
        aria-expanded={!!trail}
        onClick={() => setTrail(trail ? null : [])}
      >
        {children}
      </button>
      {trail && (
        <div class={`popup ${align}`} role="menu" aria-label={trail.at(-1) ?? label} onKeyDown={onKeyDown}>
          {trail.length > 0 && (
            <button
              type="button"
              class="back"
              role="menuitem"
              tabIndex={-1}
              aria-label={`Back from ${trail.join(' › ')}`}
              onClick={goBack}
            >
              <Icon name="left" />
              <span>{trail.join(' › ')}</span>
            </button>
          )}
          {shown?.map((item) => (
            <MenuButton key={`${item.role} ${item.label}`} item={item} onClick={() => select(item)} />
          ))}
        </div>
      )}
    </div>
  );
}

function MenuButton({ item, onClick }: { item: MenuEntry; onClick(): void }) {
  const state = item.role ? { role: item.role, 'aria-checked': !!item.checked } : ({ role: 'menuitem' } as const);
  return (
    <>
      {item.startsGroup && <hr />}
      <button
        type="button"
        class={item.isDangerous ? 'dangerous' : undefined}
        tabIndex={-1}
        aria-haspopup={item.items && 'menu'}
        onClick={onClick}
        {...state}
      >
        <span>
          {item.label} {item.detail && <small>{item.detail}</small>}
        </span>
        {item.items && <Icon name="right" />}
        {item.role === 'menuitemradio' && item.checked && <Icon name="check" />}
        {item.role === 'menuitemcheckbox' && <span class="switch" data-on={!!item.checked} />}
      </button>
    </>
  );
}
