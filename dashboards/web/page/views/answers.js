// What a flow's upstream has answered, and whether it is failing.

import { h } from "../dom.js";
import { between, number, time } from "../format.js";
import { notice } from "../parts.js";

/** For so many seconds after an error, the upstream does not count as well, even if its latest answer was good. */
const recently = 30;

/** @param {string} status An HTTP status, a gRPC code, or "none". */
const statusName = (status) => (status === "none" ? "no answer" : /^\d+$/.test(status) ? `HTTP ${status}` : status);

/** @param {string} status */
const isErrorAnswer = (status) => status !== "none" && status !== "OK" && !(Number(status) < 400);

/** @param {Flow} f */
export const errorAnswers = (f) => Object.entries(f.statuses ?? {}).reduce((sum, [status, n]) => sum + (isErrorAnswer(status) ? n : 0), 0);

/** statuses lists the attempts by their answers, the commonest first. @param {Flow} f */
export const statuses = (f) => Object.entries(f.statuses ?? {}).sort(([, a], [, b]) => b - a)
  .map(([status, n]) => `${number(n)} × ${statusName(status)}`).join(", ");

/** @param {Attempt} attempt */
export const describeAttempt = ({ at, status, error }) => `${statusName(status)}${error ? ` (${error})` : ""}, at ${time(at)}`;

/** trouble is nothing while the upstream is well. @param {Flow} f @param {string} now */
export function trouble(f, now) {
  const last = f.last_error;
  if (!last || (!f.failing && between(last.at, now) > recently)) return undefined;
  return notice(f.failing ? "bad" : "warning",
    h("p", {}, h("strong", {}, f.failing ? "The upstream is failing." : "The upstream has had errors just now."),
      ` The last error: ${describeAttempt(last)}.`),
    last.body && h("pre.text", {}, last.body));
}
