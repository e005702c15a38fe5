import { useRef, useState } from 'preact/hooks';

export function CopyBox({ label, text }: { label: string; text: string }) {
  const [copied, setCopied] = useState<string>();
  const code = useRef<HTMLElement>(null);
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(text);
      setCopied(text);
    } catch {
      // The clipboard API is unavailable over plain HTTP, so select the text for the user to copy.
      if (code.current) getSelection()?.selectAllChildren(code.current);
    }
  };
  return (
    <div class="copy-box">
      <code ref={code}>{text}</code>
      <button type="button" onClick={copy} aria-label={`Copy ${label.toLowerCase()}`}>
        {copied === text ? 'Copied' : 'Copy'}
      </button>
    </div>
  );
}
