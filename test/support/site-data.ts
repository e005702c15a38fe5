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

/** With `message` it stores a key, a Blob, a Map, a file and a bucket. It returns what it finds of them. */
export async function richData(message) {
  const result = (request) => new Promise((done) => request.addEventListener('success', () => done(request.result)));
  const storeIn = async (factory) => {
    const opening = factory.open('rich');
    opening.onupgradeneeded = () => opening.result.createObjectStore('s');
    return (await result(opening)).transaction('s', 'readwrite').objectStore('s');
  };
  const bucket = await navigator.storageBuckets.open('inbox');
  const file = await (await navigator.storage.getDirectory()).getFileHandle('notes.txt', { create: !!message });
  if (message) {
    const key = await crypto.subtle.generateKey({ name: 'HMAC', hash: 'SHA-256' }, false, ['sign']);
    await result(
      (await storeIn(indexedDB)).put(
        { key, blob: new Blob([message.repeat(50_000)]), map: new Map([[1, message]]) },
        0,
      ),
    );
    await result((await storeIn(bucket.indexedDB)).put(message, 0));
    await new Response(message).body.pipeTo(await file.createWritable());
    await (await caches.open('cache')).put('/cached', new Response(message));
  }
  const { key, blob, map } = await result((await storeIn(indexedDB)).get(0));
  return {
    signature: String(new Uint8Array(await crypto.subtle.sign('HMAC', key, new Uint8Array(1)))),
    extractable: key.extractable,
    texts: [
      (await blob.text()).slice(-3),
      map.get(1),
      await (await file.getFile()).text(),
      await result((await storeIn(bucket.indexedDB)).get(0)),
    ],
    caches: await caches.keys(),
  };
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

/** How many records `fill` has added, after reading them all. */
export async function countFilled() {
  const opening = indexedDB.open('bulk');
  await new Promise((done) => opening.addEventListener('success', done));
  const all = opening.result.transaction('records').objectStore('records').getAll();
  return new Promise((done) => all.addEventListener('success', () => done(all.result.length)));
}

/** Adds this many messages of about 1 KB to a store with two indexes, as a mail or chat app keeps them. */
export async function fillWithMessages(count) {
  const opening = indexedDB.open('mail');
  opening.onupgradeneeded = () => {
    const store = opening.result.createObjectStore('messages', { keyPath: 'id' });
    for (const index of ['thread', 'sentAt']) store.createIndex(index, index);
  };
  await new Promise((done) => opening.addEventListener('success', done));
  // As in a language, a few of the 20,000 words are frequent and short.
  const word = () => (Math.floor(20_000 ** Math.random()) ** 2 * 37).toString(36);
  const words = (most) => Array.from({ length: 1 + Math.random() * most }, word).join(' ');
  for (let left = count; left > 0; left -= 2000) {
    const transaction = opening.result.transaction('messages', 'readwrite');
    for (let i = 0; i < Math.min(left, 2000); i++) {
      const [id, thread, sentAt] = [Math.random().toString(16).slice(2), Math.floor(Math.random() * 5000), Date.now()];
      const from = { name: words(2), address: `${word()}@${word()}.test` };
      transaction.objectStore('messages').add({ id, thread, sentAt, from, subject: words(9), body: words(330) });
    }
    await new Promise((done) => transaction.addEventListener('complete', done));
  }
  opening.result.close();
}

/** Writes without pause. It puts each number into two stores at once, padded with 20 KB, and then into a second database. */
export async function writeForever() {
  const open = (name) => {
    const opening = indexedDB.open(name);
    opening.onupgradeneeded = () => ['left', 'right'].map((store) => opening.result.createObjectStore(store));
    return new Promise((done) => opening.addEventListener('success', () => done(opening.result)));
  };
  const databases = [await open('busy'), await open('second')];
  const write = (number, which) => {
    const transaction = databases[which].transaction(['left', 'right'], 'readwrite');
    transaction.objectStore('left').put(number, 'number');
    if (which === 0) transaction.objectStore('right').put(crypto.getRandomValues(new Uint8Array(20_000)), number % 50);
    transaction.objectStore('right').put(number, 'number');
    transaction.oncomplete = () =>
      which === 0 ? write(number, 1) : write(Object.assign(globalThis, { written: number }).written + 1, 0);
  };
  write(1, 0);
}

/** The four numbers of `writeForever`, after reading every record. */
export async function readNumbers() {
  const result = (request) =>
    new Promise((done, fail) => Object.assign(request, { onsuccess: () => done(request.result), onerror: fail }));
  const numbers = [];
  for (const name of ['busy', 'second']) {
    const db = await result(indexedDB.open(name));
    const transaction = db.transaction(['left', 'right']);
    const stores = ['left', 'right'].map((store) => transaction.objectStore(store));
    const [left, right] = await Promise.all([
      ...stores.map((store) => result(store.get('number'))),
      result(stores[1].getAll()),
    ]);
    db.close();
    numbers.push(left, right);
  }
  return numbers;
}

export const LEVELDB_ONLY = '--disable-features=IdbSqliteOnDiskRollout';
