// Calls to the control API, and the pass that they carry. There is no cookie, so another site has nothing to ride on.

const passKey = "deviceflow-pass";
const patience = 15_000; // milliseconds, for a read that is no download

/** A Failure has a message for the user. Any other error from a call means that there was no answer. */
export class Failure extends Error {}

/** A Refusal is an answer from the server that is not a success. */
export class Refusal extends Failure {
  /** @param {number} status @param {Fault} fault */
  constructor(status, fault) {
    super(fault.error);
    this.status = status;
    this.fault = fault;
  }
}

/** @param {unknown} error @param {string} code One of the API's codes. */
export const isRefusal = (error, code) => error instanceof Refusal && error.fault.code === code;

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
    await send("DELETE", "session", undefined, bearer(pass));
  } catch (error) {
    const endedAlready = isRefusal(error, "unauthorized");
    if (!endedAlready) throw error;
  }
}

/** signIn trades the token, or a link's pass, for a pass of this browser's own. @param {string} credential */
export async function signIn(credential) {
  const answer = await send("POST", "session", undefined, bearer(credential));
  const replaced = localStorage.getItem(passKey);
  localStorage.setItem(passKey, (await answer.json()).pass);
  if (replaced) await endSession(replaced).catch(() => {}); // If this fails, it still expires within a day.
}

/** A header holds bytes, so the credential goes as UTF-8. @param {string | null} credential */
const bearer = (credential) => ({ Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(credential ?? ""))}` });

/** unchanged makes a call fail if a flow or task is no longer the one that was seen. @param {{etag: string}} seen */
export const unchanged = ({ etag }) => ({ "If-Match": etag });

/** @param {string} method @param {string} path Under /v1. @param {BodyInit} [body] @param {Record<string, string>} [headers] */
export const send = (method, path, body, headers) =>
  request(path, { method, body, headers, signal: method === "GET" ? AbortSignal.timeout(patience) : null });

/** download has no time limit, since a model can have hundreds of megabytes. @param {string} path */
export const download = (path) => request(path, {});

/** @param {string} path @param {RequestInit} init */
async function request(path, init) {
  const answer = await fetch(`v1/${path}`, { ...init, headers: { ...bearer(localStorage.getItem(passKey)), ...init.headers } });
  if (answer.ok) return answer;
  throw new Refusal(answer.status, await answer.json());
}

/** call is send for an answer in JSON. @param {Parameters<typeof send>} asked @returns {Promise<any>} */
export const call = async (...asked) => JSON.parse(await (await send(...asked)).text(), exactSeed);

/** @param {string} path */
export const get = (path) => call("GET", path);

/** path joins parts, each of which stays one part. @param {...(string | number)} parts */
export const path = (...parts) => parts.map(encodeURIComponent).join("/");
