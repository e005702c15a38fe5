import { useLayoutEffect, useState } from 'preact/hooks';

/** A value that lives outside the component tree. */
export class Observable<T> {
  private readonly listeners = new Set<(value: T) => void>();

  constructor(public value: T) {}

  set(value: T): void {
    this.value = value;
    for (const listener of this.listeners) listener(value);
  }

  subscribe(listener: (value: T) => void): () => void {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  }
}

export function useObservable<T>(observable: Observable<T>): T {
  const [, show] = useState(() => observable.value);
  useLayoutEffect(() => {
    show(() => observable.value);
    return observable.subscribe((value) => show(() => value));
  }, [observable]);
  return observable.value;
}
