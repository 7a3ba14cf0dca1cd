// What a page asks the server for beside its own data: things that are slow, or are asked by hand.

import { redraw } from "./screen.js";

const settled = (promise) =>
  promise.then(
    (value) => ({ value }),
    (error) => ({ error }),
  );

/**
 * A function that a view can call as it draws. It gives { value } or { error } for its arguments,
 * and until then { earlier }, the last value for others. One request is under way at a time.
 */
export function remote(request) {
  let [state, busy] = [{}, false];
  return (...given) => {
    const key = JSON.stringify(given);
    if (!busy && (state.key !== key || state.error?.resolved)) {
      busy = true;
      settled(request(...given)).then((result) => {
        [state, busy] = [{ key, ...result }, false];
        redraw();
      });
    }
    return state.key === key ? state : { earlier: state.value };
  };
}

/** An act that runs once at a time, and keeps its failure for the view. */
export class Action {
  busy = false;
  error = null;

  async run(perform) {
    if (this.busy) return;
    [this.busy, this.error] = [true, null];
    redraw();
    this.error = (await settled(perform())).error;
    this.busy = false;
    redraw();
  }
}
