import type { CloneCodec } from '../../shared/model/clone-codec.ts';
import type { DatabaseRecord, DatabaseSchema } from '../../shared/model/record.ts';

export type StoreName = Pick<DatabaseRecord, 'database' | 'store'>;
export type Place = StoreName & { name: string };
/** `isPortable` is false for a record that is too large, or cannot leave the browser. */
export type Found = Omit<DatabaseRecord, 'kind' | 'storageKey'> & { isPortable: boolean };

export interface RecordsJob {
  origin: string;
  /** Each of these is read, and then written or, with a null value, deleted. Without a value it is only read. */
  places: (Place & { value?: string | null; schema?: DatabaseSchema })[];
  /** Stores to search for records that may hold a token: those listed, or all but those. */
  search: { stores: StoreName[]; isExclusion: boolean };
  /** How long the databases get to open. */
  openTimeoutMs: number;
  limits: { searchedRecords: number; valueLength: number; hint: string };
}

export interface RecordsResult {
  /** What each place held. Null if its database failed. `isWritten` is false for a value that its store refuses. */
  places: ({ was: Found | null; isWritten: boolean } | null)[];
  searched: (StoreName & { ms: number; found: Found[] })[];
  /** Databases that did not open in time, or failed midway. What was not found in them may still be there. */
  failed: string[];
}

/**
 * Runs in a world of its own, which the page's scripts cannot see. It holds a database open only while it works, and
 * opens one with a version only to create it, so that it never changes or blocks a page's upgrade.
 */
export async function workOnRecords(codec: CloneCodec, job: RecordsJob): Promise<RecordsResult> {
  if (origin !== job.origin) throw new Error('The page has moved on.');
  const hint = new RegExp(job.limits.hint, 'i');
  const answer = <T>(request: IDBRequest<T>) =>
    new Promise<T>((resolve, reject) =>
      Object.assign(request, { onsuccess: () => resolve(request.result), onerror: () => reject(request.error) }),
    );

  // An open waits behind a page's upgrade, which another tab may block for good.
  let isLate = false;
  const timeUp = new Promise<never>((_, reject) =>
    setTimeout(() => {
      isLate = true;
      reject(new Error('IndexedDB is busy.'));
    }, job.openTimeoutMs),
  );

  function open(name: string, schema?: DatabaseSchema): Promise<IDBDatabase> {
    const request = indexedDB.open(name, schema?.version);
    request.onupgradeneeded = ({ oldVersion }) => {
      if (!schema || oldVersion > 0 || isLate) return request.transaction?.abort();
      for (const { name, indexes, ...options } of schema.stores) {
        const store = request.result.createObjectStore(name, options);
        for (const { name, keyPath, ...options } of indexes) store.createIndex(name, keyPath, options);
      }
    };
    const opened = answer(request).then((database) => {
      database.onversionchange = () => database.close();
      if (isLate) database.close();
      return database;
    });
    return Promise.race([opened, timeUp]);
  }

  const commits: Promise<boolean>[] = [];
  function begin(database: IDBDatabase, stores: string | string[], mode?: IDBTransactionMode) {
    const transaction = database.transaction(stores, mode);
    const committed = new Promise<boolean>((resolve) =>
      Object.assign(transaction, { oncomplete: () => resolve(true), onabort: () => resolve(false) }),
    );
    commits.push(committed);
    return { transaction, committed };
  }

  function schemaOf(transaction: IDBTransaction): DatabaseSchema {
    const stores = [...transaction.objectStoreNames].map((name) => {
      const store = transaction.objectStore(name);
      const indexes = [...store.indexNames]
        .map((name) => store.index(name))
        .map(({ name, keyPath, unique, multiEntry }) => ({ name, keyPath, unique, multiEntry }));
      return { name, keyPath: store.keyPath, autoIncrement: store.autoIncrement, indexes };
    });
    return { version: transaction.db.version, stores };
  }

  /** Encodes at once and reads blobs afterwards, so that the value need not stay in memory. */
  async function describe(store: StoreName, key: unknown, value: unknown, schema: DatabaseSchema): Promise<Found> {
    const name = JSON.stringify(codec.encode(key, Number.POSITIVE_INFINITY).tree);
    try {
      const { tree, blobs, isPortable } = codec.encode(value, job.limits.valueLength);
      await Promise.all(blobs);
      return { ...store, name, value: JSON.stringify(tree), schema, isPortable };
    } catch {
      return { ...store, name, value: '', schema, isPortable: false };
    }
  }

  async function visit(database: IDBDatabase, place: RecordsJob['places'][number], schema: DatabaseSchema) {
    if (!database.objectStoreNames.contains(place.store)) return { was: null, isWritten: place.value === null };
    const { transaction, committed } = begin(
      database,
      place.store,
      place.value === undefined ? 'readonly' : 'readwrite',
    );
    const store = transaction.objectStore(place.store);
    const key = codec.decode(place.name) as IDBValidKey;
    const held = await answer(store.getAll(key));
    let isInvalid = false;
    try {
      if (place.value === null) store.delete(key);
      else if (place.value !== undefined)
        store.put(codec.decode(place.value), store.keyPath === null ? key : undefined);
    } catch {
      isInvalid = true;
      transaction.abort();
    }
    const was =
      held.length > 0 ? await describe({ database: place.database, store: place.store }, key, held[0], schema) : null;
    const isWritten = await committed;
    const isRefused = isInvalid || /^(?:Constraint|QuotaExceeded)Error$/.test(transaction.error?.name ?? '');
    // Only a value can be refused. A removal that did not happen must be tried again.
    if (!isWritten && !(isRefused && typeof place.value === 'string')) throw new Error('The transaction failed.');
    // IndexedDB has no `storage` event. Firebase's tabs tell each other on this channel, and look at no other time.
    if (isWritten && place.value !== undefined && place.database === 'firebaseLocalStorageDb') {
      const channel = new BroadcastChannel('firebase:auth:idb');
      channel.postMessage({ key });
      channel.close();
    }
    return { was, isWritten };
  }

  async function search(database: IDBDatabase, name: StoreName, schema: DatabaseSchema): Promise<Found[]> {
    const store = begin(database, name.store).transaction.objectStore(name.store);
    let keys = await answer(store.getAllKeys(null, job.limits.searchedRecords + 1));
    if (keys.length > job.limits.searchedRecords) {
      const texts = await answer(store.getAllKeys(IDBKeyRange.bound('', [], false, true)));
      keys = texts.filter((key) => hint.test(String(key))).slice(0, job.limits.searchedRecords);
    }
    const found: Promise<Found>[] = [];
    for (const key of keys) {
      const request = store.get(key);
      // Chrome has lost such a value for good, so no page gets it either. It must not fail the whole database.
      const isLost = () => request.error?.name === 'NotReadableError';
      request.addEventListener('error', (event) => isLost() && event.preventDefault());
      const value = await answer(request).catch((error) => (isLost() ? undefined : Promise.reject(error)));
      if (!isLost()) found.push(describe(name, key, value, schema));
    }
    return (await Promise.all(found)).filter(({ name, value }) => hint.test(name) || hint.test(value));
  }

  const result: RecordsResult = { places: job.places.map(() => null), searched: [], failed: [] };
  const existing = (await Promise.race([indexedDB.databases(), timeUp])).flatMap(({ name }) => name ?? []);
  const searchedIn = job.search.isExclusion ? existing : job.search.stores.map(({ database }) => database);
  let lastTurn: Promise<unknown> = Promise.resolve();

  async function workOn(name: string): Promise<void> {
    const places = [...job.places.entries()].filter(([, place]) => place.database === name);
    const toCreate = existing.includes(name)
      ? undefined
      : places.find(([, { value }]) => typeof value === 'string')?.[1].schema;
    if (!existing.includes(name) && !toCreate) {
      for (const [at] of places) result.places[at] = { was: null, isWritten: true };
      return;
    }
    const database = await open(name, toCreate);
    // Databases open side by side, but are worked on in turn, so that each search is timed by itself.
    const turn = lastTurn.then(async () => {
      const stores = [...database.objectStoreNames];
      const schema =
        stores.length > 0 ? schemaOf(begin(database, stores).transaction) : { version: database.version, stores: [] };
      for (const [at, place] of places) result.places[at] = await visit(database, place, schema);
      for (const store of stores) {
        const isListed = job.search.stores.some((listed) => listed.database === name && listed.store === store);
        if (isListed === job.search.isExclusion) continue;
        const began = performance.now();
        const found = await search(database, { database: name, store }, schema);
        result.searched.push({ database: name, store, found, ms: performance.now() - began });
      }
    });
    lastTurn = turn.catch(() => {});
    // A connection that is closed during a transaction hears no `versionchange`, and a page's upgrade gets `blocked`.
    await turn.finally(() => void Promise.all(commits).then(() => database.close()));
  }

  const names = new Set([...job.places.map(({ database }) => database), ...searchedIn]);
  await Promise.all([...names].map((name) => workOn(name).catch(() => result.failed.push(name))));
  return result;
}
