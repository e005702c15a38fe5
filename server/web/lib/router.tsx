import type { ComponentChildren } from 'preact';
import { useEffect } from 'preact/hooks';
import { Observable, useObservable } from './observable.ts';

export const currentPath = new Observable(location.pathname);
addEventListener('popstate', () => currentPath.set(location.pathname));

export function navigate(path: string, { replace = false } = {}): void {
  history[replace ? 'replaceState' : 'pushState'](null, '', path);
  currentPath.set(path);
}

interface LinkProps {
  to: string;
  class?: string;
  /** Whether the link is marked as the current page. By default, it is when its path equals the page's. */
  isCurrent?: boolean;
  children: ComponentChildren;
}

export function Link({ to, isCurrent, ...rest }: LinkProps) {
  const path = useObservable(currentPath);
  const follow = (event: MouseEvent) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    navigate(to);
  };
  return <a href={to} onClick={follow} aria-current={(isCurrent ?? path === to) ? 'page' : undefined} {...rest} />;
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · amp-profile`;
  }, [title]);
}
