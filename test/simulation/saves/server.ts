import { unpackChunk } from '../../../agent/saves/transfer/chunk.ts';
import { noKindTotals } from '../../../shared/merge/save-limits.ts';
import { admitUnit, mergeSave } from '../../../shared/merge/saves.ts';
import { NeverSync } from '../../../shared/model/never-sync.ts';
import { ServiceError } from '../../../shared/protocol/errors.ts';
import { editIn } from './chrome.ts';
import { faults } from './disk.ts';

const unlimited = () => ({ bytes: 2 ** 40, units: 2 ** 40 });
const away = () => new ServiceError('unavailable', 'The server does not answer.');

/** One profile's saves in memory, under the real merge. */
export class FakeServer {
  units = new Map();
  #chunks = new Map();
  #revision = '';

  /** A `SaveApi`. `onAccepted` hears of each accepted change: its key, its value, and whether it was stored. */
  api(onAccepted) {
    const routes = {
      head: () => ({ revision: this.#revision }),
      units: () => ({ units: [...this.units.values()] }),
      check: (intents) => intents.map((intent) => admitUnit(intent, this.units.get(intent.key), unlimited())),
      putChunk: (id, packed) => void this.#chunks.set(id, packed),
      getChunks: async (wanted, onChunk) => {
        for (const chunk of wanted) await onChunk(chunk, this.#chunks.get(chunk.id));
      },
      commit: ({ changes }) => this.#commit(structuredClone(changes), onAccepted),
    };
    const overNetwork =
      (name) =>
      async (...args) => {
        faults.mayCrash();
        if (faults.strikes('server away')) throw away();
        const answer = await routes[name](...args);
        faults.mayCrash();
        if (name === 'commit' && faults.kind === 'lost answer') throw away();
        return structuredClone(answer);
      };
    return Object.fromEntries(Object.keys(routes).map((name) => [name, overNetwork(name)]));
  }

  async #commit(changes, onAccepted) {
    const { put, outcomes } = mergeSave(changes, {
      current: this.units,
      quota: unlimited(),
      kindTotals: noKindTotals(),
      neverSync: new NeverSync(),
      hasChunk: (id) => this.#chunks.has(id),
    });
    for (const unit of put) {
      this.units.set(unit.key, unit);
      this.#revision = unit.version;
    }
    for (const [index, { key, version, content }] of changes.entries()) {
      if (outcomes[index].verdict === 'accepted')
        onAccepted(key, await this.#valueOf(content), outcomes[index].version === version);
    }
    return { outcomes };
  }

  /** A store of the simulation is smaller than a block, so it lies in one chunk. */
  async #valueOf(content) {
    if (content?.kind !== 'data') return content?.title ?? null;
    return editIn(await unpackChunk(this.#chunks.get(content.chunks[0].id)));
  }
}
