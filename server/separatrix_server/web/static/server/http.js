// Requests, and whether the server answers them.

import { currentToken } from "./token.js";

const TIMEOUT_MS = 60_000;

/** `successes` counts the requests that have succeeded. */
export const connection = { offline: false, successes: 0 };

/** `status` is the reply's, or 0 if there was none. `reason` is the server's word for it. */
export class Refusal extends Error {
  #successes = connection.successes;

  constructor(status, message, reason = "") {
    super(message);
    Object.assign(this, { status, reason });
  }

  /** The server was down or overloaded. */
  get transient() {
    return [0, 502, 503, 504].includes(this.status) || this.reason === "OVERLOADED";
  }

  /** It was transient, and the server has answered since. */
  get resolved() {
    return this.transient && connection.successes > this.#successes;
  }
}

/** A GET, or with a `message` a POST. Gives the reply's JSON. */
export async function request(path, { signal, token = currentToken(), message } = {}) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  if (message) headers["Content-Type"] = "application/json";
  const sent = message && { method: "POST", body: JSON.stringify(message) };
  const either = AbortSignal.any([AbortSignal.timeout(TIMEOUT_MS), ...(signal ? [signal] : [])]);
  let response, text;
  try {
    response = await fetch(path, { ...sent, headers, signal: either });
    text = await response.text();
  } catch {
    signal?.throwIfAborted();
    connection.offline = true;
    throw new Refusal(0, "the server does not answer");
  }
  signal?.throwIfAborted();
  connection.offline = response.status > 501;
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  const body = isJson ? JSON.parse(text) : {};
  if (!response.ok)
    throw new Refusal(response.status, body.message ?? response.statusText, body.reason);
  connection.successes++;
  return body;
}

/** For `.catch`: what does not exist is null. */
export function unlessMissing(error) {
  if (error.status === 404) return null;
  throw error;
}

/** { value }, or { error } for a lasting refusal of something that a page can do without. */
export async function asResult(promise) {
  try {
    return { value: await promise };
  } catch (error) {
    if (!(error instanceof Refusal) || error.transient || error.status === 401) throw error;
    return { error };
  }
}
