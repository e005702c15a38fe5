import type { ComponentChildren } from 'preact';
import { type Live, messageOf } from '../lib/api.ts';

export function Loading({ children = 'Loading…' }: { children?: string }) {
  return (
    <p class="loading" role="status">
      {children}
    </p>
  );
}

export function Empty({ title, isPage, children }: { title: string; isPage?: boolean; children?: ComponentChildren }) {
  const Heading = isPage ? 'h1' : 'h2';
  return (
    <div class="empty">
      <Heading>{title}</Heading>
      {children}
    </div>
  );
}

interface RowsProps<T> {
  live: Live<T[]>;
  label: string;
  /** Shown in place of an empty list. */
  none: ComponentChildren;
  children(row: T, index: number): ComponentChildren;
}

/** A list that is loading, has failed, is empty or has rows. */
export function Rows<T>({ live: { data, error }, label, none, children }: RowsProps<T>) {
  if (data?.length === 0) return <div class="card">{none}</div>;
  if (data) {
    return (
      <ul class="card rows" aria-label={label}>
        {data.map(children)}
      </ul>
    );
  }
  return error ? (
    <p class="error" role="alert">
      {messageOf(error)}
    </p>
  ) : (
    <Loading />
  );
}
