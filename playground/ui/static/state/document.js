// @ts-check
// What the text and the rules have in common: a state that is never changed in place, its followers, and Undo.

/**
 * @typedef {object} Change The detail of a `change` event.
 * @property {string} [burst] Changes with the same word, in quick succession, are undone together.
 * @property {boolean} [byControl] The input that made it shows it already.
 * @property {boolean} [unrecorded] It belongs to the change before it.
 * @property {boolean} [opened] Other work has taken the place of what was there.
 * @property {boolean} [streamed] A run has written more.
 */

const UNDO_DEPTH = 200;
const BURST = 1000; // ms

export class Announcer extends EventTarget {
  /**
   * @param {string} type
   * @param {object} [detail]
   */
  announce(type, detail = {}) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }

  /**
   * Calls `listener` after each such event.
   * @param {string} type
   * @param {(detail: any) => unknown} listener
   */
  on(type, listener) {
    this.addEventListener(type, (event) => listener(/** @type {CustomEvent} */ (event).detail));
  }

  /**
   * Calls `listener` now, and after each such event.
   * @param {string} type
   * @param {(detail: Change) => unknown} listener
   */
  follow(type, listener) {
    this.on(type, listener);
    listener({});
  }

  /**
   * Calls `listener` now, and whenever one of these values has changed.
   * @param {() => unknown[]} values
   * @param {(detail: Change) => unknown} listener
   */
  watch(values, listener) {
    /** @type {unknown[] | undefined} */
    let seen;
    this.follow("change", (detail) => {
      const [old, now] = [seen, values()];
      seen = now;
      if (!old || old.length !== now.length || now.some((value, index) => value !== old[index])) listener(detail);
    });
  }
}

/**
 * Announces `change` after any change of its state.
 * @template {{untouched?: boolean}} State
 */
export class Document extends Announcer {
  /**
   * @param {State} state
   * @param {Undo} undo
   */
  constructor(state, undo) {
    super();
    this.state = state;
    this.undo = undo;
    undo.documents.push(this);
  }

  /**
   * @param {Partial<State>} changes
   * @param {Change} [change]
   */
  commit(changes, change = {}) {
    this.become({ ...this.state, ...changes, untouched: false }, change);
  }

  /**
   * @param {State} state
   * @param {Change} [change]
   */
  become(state, change = {}) {
    if (!change.unrecorded) this.undo.remember(change);
    this.state = state;
    this.announce("change", change);
  }

  /** @param {State} state One that it has had before. */
  revert(state) {
    this.become(state, { unrecorded: true });
  }
}

/** One line of changes through all its documents. A moment holds the state of each. */
export class Undo {
  /** @type {Document<any>[]} */
  documents = [];
  /** @type {any[][]} */
  past = [];
  /** @type {any[][]} */
  future = [];
  #burst = { name: "", time: 0 };

  get #now() {
    return this.documents.map(({ state }) => state);
  }

  /** @param {Change} change The one that is about to be made. */
  remember({ burst = "" }) {
    const time = performance.now();
    const goesOn = burst && burst === this.#burst.name && (time - this.#burst.time < BURST || burst === "composing");
    if (!goesOn) this.past = [...this.past.slice(1 - UNDO_DEPTH), this.#now];
    [this.#burst, this.future] = [{ name: burst, time }, []];
  }

  /** The next change is undone apart from those before it. */
  endBurst() {
    this.#burst.name = "";
  }

  back() {
    this.#travel(this.past, this.future);
  }

  forward() {
    this.#travel(this.future, this.past);
  }

  clear() {
    [this.past, this.future] = [[], []];
    this.endBurst();
  }

  /**
   * Changes what is remembered of one document.
   * @template {object} State
   * @param {Document<State>} document
   * @param {(state: State) => State | null} revised Null forgets that moment.
   */
  revise(document, revised) {
    const at = this.documents.indexOf(document);
    [this.past, this.future] = [this.past, this.future].map((moments) =>
      moments.map((moment) => moment.with(at, revised(moment[at]))).filter((moment) => moment[at]),
    );
  }

  /**
   * @param {any[][]} from
   * @param {any[][]} to
   */
  #travel(from, to) {
    const moment = from.pop();
    if (!moment) return;
    to.push(this.#now);
    this.endBurst();
    this.documents.forEach((document, at) => document.state !== moment[at] && document.revert(moment[at]));
  }
}
