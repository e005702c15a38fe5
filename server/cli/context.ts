import { type Config, readConfig } from '../config/config.ts';
import type { Services } from '../services.ts';
import type { Storage } from '../store/open.ts';

export interface Output {
  json?: boolean;
}

export function print({ json }: Output, value: object, text: string): void {
  console.log(json ? JSON.stringify(value) : text);
}

/** Imports the services lazily, so that `--help` and usage errors are fast. */
export async function withServices<T>(work: (services: Services) => Promise<T>): Promise<T> {
  const config = readConfig();
  const services = await (await import('../services.ts')).openServices(config);
  try {
    return await work(services);
  } finally {
    await services.store.close();
  }
}

/** For commands that copy encrypted data without decrypting it. */
export async function withStorage<T>(work: (storage: Storage, config: Config) => Promise<T>): Promise<T> {
  const config = readConfig();
  const storage = await (await import('../store/open.ts')).openStorage(config);
  return work(storage, config).finally(() => storage.engine.close());
}
