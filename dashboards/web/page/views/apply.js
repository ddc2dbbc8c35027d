// Giving the server a flow: a new one, or a change whose effects the user has been told.

import { Failure, call, get, isRefusal, path, send, unchanged } from "../api.js";
import { undoneByRestart } from "./flow.js";

/** @typedef {string | undefined} Done What the server did. It is nothing if the user drew back. */

export const restartWarning = undoneByRestart("undoes the change");

/** @param {string} id @param {Settings} flow @returns {Promise<Effects>} */
export const effectsOf = (id, flow) => call("POST", path("flows", id, "effects"), JSON.stringify(flow));

/** @param {Settings} flow @returns {Promise<Done>} */
export async function create(flow) {
  await send("PUT", path("flows", flow.id), JSON.stringify(flow), { "If-None-Match": "*" });
  return `The flow ${flow.id} is created.`;
}

/**
 * change asks first if waiting messages would feel it, or a restart would undo it.
 * @param {string} id @param {Settings} flow @param {{etag: string}} base What the flow must still be. @param {string} [question] Is always asked.
 * @returns {Promise<Done>}
 */
export async function change(id, flow, base, question) {
  const stale = new Failure("Nothing was applied, because the flow has been changed or removed meanwhile.");
  try {
    /** @type {[Flow, Effects]} */
    const [current, { waiting, sentences }] = await Promise.all([get(path("flows", id)), effectsOf(id, flow)]);
    if (current.etag !== base.etag) throw stale;
    if (sentences.length === 0) return "Nothing was changed: the flow has these settings already.";
    const warnings = current.in_file ? [...sentences, restartWarning] : sentences;
    if ((question || waiting || current.in_file) && !confirm([question ?? `Change ${id}?`, ...warnings].join("\n\n"))) return undefined;
    await send("PUT", path("flows", id), JSON.stringify(flow), unchanged(base));
    return current.in_file ? "The change is applied, until the server restarts or reloads its file." : "The change is applied.";
  } catch (error) {
    throw isRefusal(error, "precondition_failed") || isRefusal(error, "not_found") ? stale : error;
  }
}

/** The flow keeps all but its strategy and its round. @param {string} id @param {Settings} from @returns {Promise<Done>} */
export async function giveStrategy(id, { strategy, round }) {
  /** @type {Flow} */
  const current = await get(path("flows", id));
  return change(id, { ...current.config, strategy, round }, current, `Give ${id} this strategy and round?`);
}
