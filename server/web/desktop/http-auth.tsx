import { useState } from 'preact/hooks';
import type { AuthChallenge } from '../../../shared/protocol/desktop.ts';
import { Prompt } from './prompt.tsx';

interface Props {
  challenge: AuthChallenge;
  onAnswer(credentials: { username: string; password: string } | null): void;
}

export function HttpAuthPrompt({ challenge: { origin, realm }, onAnswer }: Props) {
  const [username, setUsername] = useState('');
  const [password, setPassword] = useState('');
  return (
    <Prompt
      title={`Sign in to ${origin}`}
      action="Sign In"
      onSubmit={() => onAnswer({ username, password })}
      onCancel={() => onAnswer(null)}
    >
      {realm && (
        <p class="quoted">
          The site says: <q dir="auto">{realm}</q>
        </p>
      )}
      <label class="field">
        User name
        <input
          autocomplete="off"
          autocapitalize="off"
          maxLength={1000}
          value={username}
          onInput={(event) => setUsername(event.currentTarget.value)}
        />
      </label>
      <label class="field">
        Password
        <input
          type="password"
          autocomplete="off"
          maxLength={1000}
          value={password}
          onInput={(event) => setPassword(event.currentTarget.value)}
        />
      </label>
    </Prompt>
  );
}
