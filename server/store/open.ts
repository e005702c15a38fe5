import type { Config } from '../config.ts';
import type { Engine } from './engine.ts';
import { Keyring } from './keyring.ts';
import { migrate } from './migrate.ts';
import { SqliteEngine } from './sqlite.ts';
import { Store } from './store.ts';

export async function openEngine(config: Config): Promise<Engine> {
  return new SqliteEngine(config.dataDir);
}

export async function openStore(config: Config, onError: (error: unknown) => void): Promise<Store> {
  const engine = await openEngine(config);
  try {
    await migrate(engine, async () => {});
    return new Store(engine, await Keyring.unlock(engine, config), config.neverSync, onError);
  } catch (error) {
    await engine.close();
    throw error;
  }
}
