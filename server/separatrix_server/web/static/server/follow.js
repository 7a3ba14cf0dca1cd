// Keeps the open page's data up to date. The server's stamp changes with any job, version or alias.

import { redraw } from "../ui/screen.js";
import { setServerTime } from "../ui/clock.js";
import { Refusal, request } from "./http.js";

const IDLE_SECONDS = 1;
const LEAST_SECONDS = 0.25;
// After a change that took this tab a second to load and draw, it rests for this many.
const REST = 4;
const LONGEST_REST_SECONDS = 3;

let following = new AbortController();
let again = async () => {};

/** Waits, and then for as long as the tab is hidden. */
export async function pause(seconds) {
  await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
  while (document.hidden) {
    await new Promise((resolve) =>
      document.addEventListener("visibilitychange", resolve, { once: true }),
    );
  }
}

/** Loads the data if it is out of date. Gives the seconds to wait before the next poll. */
async function poll({ load, show, everySeconds }, last, signal) {
  const { stamp, wait_seconds, time } = await request("api/stamp", { signal });
  const started = performance.now();
  setServerTime(time);
  if (stamp === last.stamp && started - last.at < 1000 * everySeconds())
    return Math.max(wait_seconds, IDLE_SECONDS);
  show({ data: await load(signal) });
  Object.assign(last, { stamp, at: started });
  await redraw();
  const rest = Math.min(LONGEST_REST_SECONDS, (REST * (performance.now() - started)) / 1000);
  return Math.max(wait_seconds, LEAST_SECONDS, rest);
}

async function keepPolling(source, signal, onPolled) {
  const last = {};
  while (!signal.aborted) {
    let seconds = IDLE_SECONDS;
    try {
      seconds = await poll(source, last, signal);
    } catch (error) {
      if (signal.aborted) break;
      if (!(error instanceof Refusal)) reportError(error);
      if (!error.transient) source.show({ error });
      last.stamp = null;
    }
    redraw();
    onPolled();
    await pause(seconds);
  }
  onPolled();
}

export function stopFollowing() {
  following.abort();
  again = async () => {};
}

/**
 * A source is { load(signal), show({ data } or { error }), everySeconds() }. The last says how
 * soon data that the stamp does not cover is out of date. Resolves after the first poll.
 */
export function follow(source, afterSeconds = 0) {
  following.abort();
  following = new AbortController();
  again = () => follow(source);
  const { signal } = following;
  return new Promise((onPolled) =>
    setTimeout(keepPolling, 1000 * afterSeconds, source, signal, onPolled),
  );
}

/** Loads the page's data at once, as after an act. */
export const refresh = () => again();
