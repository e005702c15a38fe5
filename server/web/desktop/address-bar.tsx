import type { Ref } from 'preact';
import { useState } from 'preact/hooks';
import { ViewerMessage } from '../../../shared/protocol/desktop.ts';

/** Adds a missing scheme. A local server seldom has a certificate, so it gets plain HTTP. */
function withScheme(typed: string): string {
  if (/^[a-z][a-z0-9+.-]*:(?!\d)/i.test(typed)) return typed;
  return `${/^(?:localhost|[\d.]+|[^/]+:\d+)(?:\/|$)/.test(typed) ? 'http' : 'https'}://${typed}`;
}

interface AddressBarProps {
  /** Undefined while there is no Chrome to drive. */
  url: string | undefined;
  field: Ref<HTMLInputElement>;
  onGo(message: ViewerMessage): void;
}

export function AddressBar({ url, field, onGo }: AddressBarProps) {
  const [typed, setTyped] = useState<string>();
  const [isWrong, setWrong] = useState(false);
  const edit = (text?: string) => {
    setTyped(text);
    setWrong(false);
  };
  const submit = (event: Event) => {
    event.preventDefault();
    const address = withScheme((typed ?? url ?? '').trim());
    const { data } = ViewerMessage.safeParse({ type: 'navigate', url: URL.parse(address)?.href });
    // Chrome takes words with a space for a host name, and escapes the space. The orb would refuse that.
    const isValid = !!data && !URL.parse(address)?.host.includes('%');
    setWrong(!isValid);
    if (!isValid) return;
    setTyped(undefined);
    onGo(data);
  };
  return (
    <form class="address" onSubmit={submit}>
      <input
        ref={field}
        aria-label="Address"
        aria-invalid={isWrong}
        placeholder="Type an address"
        inputMode="url"
        autocapitalize="off"
        spellcheck={false}
        disabled={url === undefined}
        value={typed ?? (url === 'about:blank' ? '' : (url ?? ''))}
        onFocus={(event) => event.currentTarget.select()}
        onInput={(event) => edit(event.currentTarget.value)}
        onBlur={() => edit()}
      />
      {isWrong && (
        <p class="error" role="alert">
          Only web addresses open here, such as example.com.
        </p>
      )}
    </form>
  );
}
