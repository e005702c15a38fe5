import { SimOrb } from './sim-orb.ts';
import { SimServer } from './sim-server.ts';

const MAX_MOVES = 5000;

/** A server and its orbs under one clock and one source of chance. */
export class World {
  now = Date.UTC(2030, 0, 1);
  orbs = [];
  saves = [];
  onMessage = () => {};
  #count = 0;
  #state;

  constructor(seed = 1) {
    this.#state = seed * 2_654_435_761 + 1;
    this.server = new SimServer(this);
  }

  /** Uniform in [0, 1), by xorshift. */
  random() {
    for (const shift of [13, -17, 5]) this.#state ^= shift > 0 ? this.#state << shift : this.#state >>> -shift;
    return (this.#state >>> 0) / 2 ** 32;
  }

  pick(choices) {
    return choices[Math.floor(this.random() * choices.length)];
  }

  nextNumber() {
    return ++this.#count;
  }

  pass(ms) {
    this.now += ms;
  }

  addOrb(name, options) {
    this.orbs.push(new SimOrb(this, name, options));
    return this.orbs.at(-1);
  }

  /** Makes one move, chosen by chance. False if there is none. */
  async move() {
    const move = this.pick([...this.orbs.flatMap((orb) => orb.moves), ...this.server.moves]);
    move?.();
    this.pass(1);
    await this.server.idle();
    return !!move;
  }

  async settle() {
    for (let moves = 0; await this.move(); moves++)
      if (moves > MAX_MOVES) throw new Error('The orbs never come to rest.');
  }
}
