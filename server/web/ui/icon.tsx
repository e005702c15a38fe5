const SHAPES = {
  close: 'M6 6l12 12M18 6L6 18',
  check: 'M5 12.5l4.5 4.5L19 7.5',
  plus: 'M12 5v14M5 12h14',
  back: 'M19 12H5m6-6l-6 6 6 6',
  forward: 'M5 12h14m-6-6l6 6-6 6',
  reload: 'M19 12a7 7 0 1 1-2.3-5.2L19 9m0-5v5h-5',
  left: 'M14.5 6l-6 6 6 6',
  right: 'M9.5 6l6 6-6 6',
  down: 'M6 9.5l6 6 6-6',
  person: 'M12 4.5a3.7 3.7 0 1 0 0 7.4 3.7 3.7 0 0 0 0-7.4M5 20c.6-3.4 3.4-5 7-5s6.4 1.6 7 5',
  column: 'M12 5v.1M12 12v.1M12 19v.1',
  row: 'M5 12h.1M12 12h.1M19 12h.1',
};

type IconName = keyof typeof SHAPES;

export function Icon({ name }: { name: IconName }) {
  const isDots = name === 'column' || name === 'row';
  return (
    <svg class="icon" viewBox="0 0 24 24" stroke-width={isDots ? 3.4 : 1.9} aria-hidden="true">
      <path d={SHAPES[name]} />
    </svg>
  );
}

export function IconButton({
  icon,
  label,
  ...rest
}: {
  icon: IconName;
  label: string;
  disabled?: boolean;
  onClick(): void;
}) {
  return (
    <button type="button" class="quiet" aria-label={label} title={label} {...rest}>
      <Icon name={icon} />
    </button>
  );
}
