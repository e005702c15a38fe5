// What runs in pages. Each function is sent there alone, so none of them calls another.

export async function put([key, value]) {
  const opening = indexedDB.open('db');
  opening.onupgradeneeded = () => opening.result.createObjectStore('records');
  await new Promise((done) => opening.addEventListener('success', done));
  const transaction = opening.result.transaction('records', 'readwrite');
  transaction.objectStore('records').put(value, key);
  await new Promise((done) => transaction.addEventListener('complete', done));
  opening.result.close();
}

/** Every record by its key, or null if there is no database. */
export async function records() {
  if ((await indexedDB.databases()).length === 0) return null;
  const result = (request) => new Promise((done) => request.addEventListener('success', () => done(request.result)));
  const db = await result(indexedDB.open('db'));
  const store = db.transaction('records').objectStore('records');
  const [keys, values] = await Promise.all([result(store.getAllKeys()), result(store.getAll())]);
  db.close();
  return Object.fromEntries(keys.map((key, index) => [key, values[index]]));
}

/** Adds this many records of 10 KB that do not compress. */
export async function fill(count) {
  const opening = indexedDB.open('bulk');
  opening.onupgradeneeded = () => opening.result.createObjectStore('records', { autoIncrement: true });
  await new Promise((done) => opening.addEventListener('success', done));
  for (let left = count; left > 0; left -= 200) {
    const transaction = opening.result.transaction('records', 'readwrite');
    for (let i = 0; i < Math.min(left, 200); i++)
      transaction.objectStore('records').add(crypto.getRandomValues(new Uint8Array(10_000)));
    await new Promise((done) => transaction.addEventListener('complete', done));
  }
  opening.result.close();
}

/** Writes without pause. Each transaction puts the same number into two stores, and pads it with 20 KB. */
export async function writeForever() {
  const opening = indexedDB.open('busy');
  opening.onupgradeneeded = () => ['left', 'right'].map((name) => opening.result.createObjectStore(name));
  await new Promise((done) => opening.addEventListener('success', done));
  const write = (number) => {
    const transaction = opening.result.transaction(['left', 'right'], 'readwrite');
    transaction.objectStore('left').put(number, 'number');
    transaction.objectStore('right').put(crypto.getRandomValues(new Uint8Array(20_000)), number % 50);
    transaction.objectStore('right').put(number, 'number');
    transaction.oncomplete = () => write(Object.assign(globalThis, { written: number }).written + 1);
  };
  write(1);
}

/** The two numbers of `writeForever`, after reading every record. */
export async function readNumbers() {
  const result = (request) =>
    new Promise((done, fail) => Object.assign(request, { onsuccess: () => done(request.result), onerror: fail }));
  const db = await result(indexedDB.open('busy'));
  const transaction = db.transaction(['left', 'right']);
  const stores = ['left', 'right'].map((name) => transaction.objectStore(name));
  const [left, right] = await Promise.all([
    ...stores.map((store) => result(store.get('number'))),
    result(stores[1].getAll()),
  ]);
  db.close();
  return [left, right];
}

export const LEVELDB_ONLY = '--disable-features=IdbSqliteOnDiskRollout';
