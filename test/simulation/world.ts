import { SimOrb } from './sim-orb.ts';
import { SimServer } from './sim-server.ts';

const MAX_MOVES = 5000;

/** A server and its orbs under one clock and one source of chance. */
export class World {
  now = Date.UTC(2030, 0, 1);
  orbs = [];
  saves = [];
  /** What pages wait for: a request to reach its site, an answer to come back, a person to type. */
  pageSteps = [];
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

  /** A timer's tick must not take longer than the dozens of moves that a message or a request takes. */
  get isBusy() {
    const isMoving = ({ isPaused, replica, chrome, line }) =>
      !isPaused &&
      replica &&
      chrome.events.length + chrome.chromeWrites.length + (line?.up.length ?? 0) + (line?.down.length ?? 0) > 0;
    return this.orbs.some(isMoving) || this.server.moves.length > 0 || this.pageSteps.some(({ orb }) => !orb?.isPaused);
  }

  addOrb(name, options) {
    this.orbs.push(new SimOrb(this, name, options));
    return this.orbs.at(-1);
  }

  /** Makes one move, chosen by chance. False if there is none. */
  async move() {
    const pageMoves = this.pageSteps
      .filter(({ orb }) => !orb?.isPaused)
      .map((step) => () => this.pageSteps.splice(this.pageSteps.indexOf(step), 1) && step.resume());
    const move = this.pick([...this.orbs.flatMap((orb) => orb.moves), ...this.server.moves, ...pageMoves]);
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
