// Keeps the "before" profile in the browser. Local storage would be too small for a large one.
"use strict";

/**
 * @template T
 * @param {(store: IDBObjectStore, key: string) => IDBRequest<T>} action
 * @returns {Promise<T>}
 */
async function inBeforeStore(action) {
  /** @type {IDBDatabase} */
  const database = await new Promise((resolve, reject) => {
    const opening = indexedDB.open("pmu_exporter", 1);
    opening.onupgradeneeded = () => opening.result.createObjectStore("before");
    opening.onsuccess = () => resolve(opening.result);
    opening.onerror = () => reject(opening.error);
  });
  return new Promise((resolve, reject) => {
    const transaction = database.transaction("before", "readwrite");
    // Exporters behind one proxy differ only in their path.
    const pending = action(transaction.objectStore("before"), location.pathname);
    transaction.oncomplete = () => resolve(pending.result);
    transaction.onabort = () => reject(transaction.error);
    database.close();
  });
}

/** @returns {Promise<Profile | undefined>} */
async function readBefore() {
  try {
    const recording = await inBeforeStore((store, key) => store.get(key));
    return recording && profileOf(recording);
  } catch {
    return undefined; // A browser that refuses storage has kept nothing.
  }
}

/** Rejects if the browser refuses. @param {Profile | undefined} profile */
async function writeBefore(profile) {
  if (profile) await inBeforeStore((store, key) => store.put(profile.recording, key));
  else await inBeforeStore((store, key) => store.delete(key));
}
