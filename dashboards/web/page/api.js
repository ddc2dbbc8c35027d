// Calls to the control API, and the pass that they carry. There is no cookie, so another site has nothing to ride on.

const passKey = "deviceflow-pass";
const patience = 15_000; // milliseconds, for a read

/** A Refusal is an answer from the server that is not a success. Any other error means that there was none. */
export class Refusal extends Error {
  /** @param {number} status @param {Fault} fault */
  constructor(status, fault) {
    super(fault.error);
    this.status = status;
    this.fault = fault;
  }
}

/** A seed has 64 bits, which a number would round. @param {string} key @param {unknown} value @param {{source?: string}} [raw] */
const exactSeed = (key, value, raw) => (key === "seed" && typeof value === "number" ? (raw?.source ?? value) : value);

export const signedIn = () => localStorage.getItem(passKey) !== null;

export const forgetSession = () => localStorage.removeItem(passKey);

/** signOut ends the session on the server. The browser forgets it at once, even if that fails. */
export async function signOut() {
  const pass = localStorage.getItem(passKey);
  forgetSession();
  await endSession(pass);
}

/** @param {string | null} pass */
async function endSession(pass) {
  try {
    await send("DELETE", "session", undefined, pass);
  } catch (error) {
    const endedAlready = error instanceof Refusal && error.status === 401;
    if (!endedAlready) throw error;
  }
}

/** signIn trades the token, or a link's pass, for a pass of this browser's own. @param {string} credential */
export async function signIn(credential) {
  const answer = await send("POST", "session", undefined, credential);
  const replaced = localStorage.getItem(passKey);
  localStorage.setItem(passKey, (await answer.json()).pass);
  if (replaced) await endSession(replaced).catch(() => {}); // If this fails, it still expires within a day.
}

/** @param {string} method @param {string} path Under /v1. @param {BodyInit} [body] @param {string | null} [credential] */
export async function send(method, path, body, credential = localStorage.getItem(passKey)) {
  const signal = method === "GET" ? AbortSignal.timeout(patience) : null;
  const answer = await fetch(`v1/${path}`, { method, body, signal, headers: { Authorization: `Bearer ${credential}` } });
  if (answer.ok) return answer;
  throw new Refusal(answer.status, await answer.json());
}

/** @param {string} method @param {string} path @param {BodyInit} [body] @returns {Promise<any>} */
export const call = async (method, path, body) => JSON.parse(await (await send(method, path, body)).text(), exactSeed);

/** @param {string} path */
export const get = (path) => call("GET", path);

/** path joins parts, each of which stays one part. @param {...(string | number)} parts */
export const path = (...parts) => parts.map(encodeURIComponent).join("/");
