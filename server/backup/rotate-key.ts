import { KeyFile } from '../crypto/key-file.ts';
import type { Engine } from '../store/engines/engine.ts';
import { storedFormat } from '../store/migrate.ts';
import { Keyring, type KeySource } from '../store/tables/keyring.ts';

/**
 * Writes the new key beside the old one before wrapping anything with it. After an interruption at any point, one of
 * the two keys is the right one, and the next start finds out which.
 */
export async function rotateKey(engine: Engine, source: KeySource): Promise<void> {
  if (source.key) {
    throw new Error(
      'A key in AMP_PROFILE_KEY cannot be replaced from here; put it in a file, and name that in AMP_PROFILE_KEY_FILE instead.',
    );
  }
  await engine.lockOutServers();
  if ((await storedFormat(engine)) === 0)
    throw new Error('There is no data here; check AMP_PROFILE_DATA_DIR and DATABASE_URL.');
  const keyring = await Keyring.unlock(engine, source);
  const file = new KeyFile(source.keyFile);
  await keyring.rewrap(await file.next.readOrCreate());
  await file.promoteNext();
  await engine.scrub();
}
