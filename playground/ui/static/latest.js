// @ts-check

/**
 * Runs `work` once calls have paused. It is told whether it is still the latest, as replies can overtake each other.
 * @param {(stillLatest: () => boolean) => unknown} work
 * @param {number} [delay]
 */
export function latest(work, delay = 250) {
  let [timer, count] = [0, 0];
  return () => {
    const own = ++count;
    clearTimeout(timer);
    timer = setTimeout(() => work(() => own === count), delay);
  };
}
