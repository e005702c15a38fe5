/** Gives a page `openDatabase`, `put`, `get` and `remove` on the database `app`, whose store `auth` has keys of its own. */
export async function withDatabase(page) {
  await page.evaluate(() => {
    const answer = (request) =>
      new Promise((done, failed) =>
        Object.assign(request, { onsuccess: () => done(request.result), onerror: () => failed(request.error) }),
      );
    const openDatabase = (version, upgrade) =>
      answer(
        Object.assign(indexedDB.open('app', version), { onupgradeneeded: ({ target }) => upgrade(target.result) }),
      );
    const inStore = async (name, work) => {
      const database = await openDatabase(undefined, (made) =>
        ['auth', 'notes'].map((name) => made.createObjectStore(name)),
      );
      const transaction = database.transaction(name, 'readwrite');
      const committed = new Promise((done) => transaction.addEventListener('complete', done));
      const result = await answer(work(transaction.objectStore(name)));
      await committed;
      database.close();
      return result;
    };
    Object.assign(window, {
      openDatabase,
      inStore,
      put: (key, value, name = 'auth') => inStore(name, (store) => store.put(value, key)),
      remove: (key, name = 'auth') => inStore(name, (store) => store.delete(key)),
      // Looking must not create the database.
      get: async (key, name = 'auth') =>
        (await indexedDB.databases()).length > 0 ? inStore(name, (store) => store.get(key)) : undefined,
    });
  });
  return page;
}
