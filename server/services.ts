import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Logger } from 'pino';
import type { ErrorCode } from '../shared/protocol/errors.ts';
import { Enrolment } from './accounts/enrolment.ts';
import { Oidc } from './accounts/oidc.ts';
import { Orbs } from './accounts/orbs.ts';
import { Profiles } from './accounts/profiles.ts';
import { Requests } from './accounts/requests.ts';
import { Sites } from './accounts/sites.ts';
import { Suggestions } from './accounts/suggestions.ts';
import { Threads } from './accounts/threads.ts';
import { Tokens } from './accounts/tokens.ts';
import { Transfers } from './accounts/transfers.ts';
import { Users } from './accounts/users.ts';
import type { Config } from './config/config.ts';
import { randomName } from './crypto/ids.ts';
import { Chunks } from './saves/chunks.ts';
import { Saves } from './saves/saves.ts';
import { migrate } from './store/migrate.ts';
import { openStorage, type Storage } from './store/open.ts';
import { Store } from './store/store.ts';
import { Keyring } from './store/tables/keyring.ts';
import { SyncRooms } from './sync/rooms.ts';
import { createLog, toServiceError } from './util/errors.ts';
import { endOfTurn } from './util/event-loop.ts';
import { Webhook } from './webhook/webhook.ts';

export type Services = Awaited<ReturnType<typeof openServices>>;

async function unlock(storage: Storage, config: Config): Promise<Keyring> {
  try {
    await migrate(storage.engine, async (version) => {
      mkdirSync(config.dataDir, { recursive: true, mode: 0o700 });
      await (await import('./backup/backup.ts')).backUp(storage, join(config.dataDir, `format-${version}.backup`));
    });
    return await Keyring.unlock(storage.engine, config);
  } catch (error) {
    await storage.engine.close();
    throw error;
  }
}

/** Opens the store and builds the services on it. Both `serve` and the operator's commands use this. */
export async function openServices(config: Config, log: Logger = createLog(config.logLevel)) {
  const failures = new Map<ErrorCode, number>();
  const reportError = (error: unknown) => {
    const explained = toServiceError(log, error);
    failures.set(explained.code, (failures.get(explained.code) ?? 0) + 1);
    return explained;
  };
  const storage = await openStorage(config);
  const store = new Store(storage.engine, await unlock(storage, config), config.neverSync, reportError);
  const rooms: SyncRooms = new SyncRooms({
    store: store.sites,
    now: Date.now,
    newId: randomName,
    afterPendingInput: endOfTurn,
    onSignIn: (event) => void requests.onSignIn(event).catch(reportError),
  });
  const saves = new Saves(store, new Chunks(storage.chunks));
  const sites = new Sites(store, rooms, saves);
  const profiles = new Profiles(store, sites, saves);
  const threads = new Threads(store);
  const orbs = new Orbs(store);
  const webhook = new Webhook(config.webhook, log);
  const requests: Requests = new Requests(store, orbs, sites, webhook);
  return {
    config,
    log,
    /** Counts an error, logs it if it is the server's fault, and returns what the caller may be told. */
    reportError,
    failures,
    store,
    rooms,
    sites,
    profiles,
    saves,
    transfers: new Transfers(store, rooms, sites, saves),
    suggestions: new Suggestions(store, profiles, webhook),
    requests,
    webhook,
    threads,
    enrolment: new Enrolment(store, new Oidc(config.oidc)),
    orbs,
    users: new Users(store, profiles),
    tokens: new Tokens(store),
  };
}
