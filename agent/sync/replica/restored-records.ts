import { isCredential } from '../../../shared/model/credential.ts';
import { keyOf } from '../../../shared/model/item.ts';
import type { DatabaseRecord } from '../../../shared/model/record.ts';

/** Live records win over a save, which may be older than a rotation or a sign-out (M7). */
export function correctRestored(restored: readonly DatabaseRecord[], live: readonly DatabaseRecord[]) {
  const values = new Map(restored.map((record) => [keyOf(record), record.value]));
  const liveKeys = new Set(live.map(keyOf));
  return {
    write: live.filter((record) => values.get(keyOf(record)) !== record.value),
    remove: restored.filter((record) => isCredential(record) && !liveKeys.has(keyOf(record))),
  };
}
