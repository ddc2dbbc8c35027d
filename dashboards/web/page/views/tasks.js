// The queue of tasks.

import { get } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, duration, number, series, time } from "../format.js";
import { badge, bar, card, code, empty, heading, linkButton, pageSize, pager, table } from "../parts.js";

/** @param {TaskStatus} t */
export const took = (t) => duration(t.started ? t.seconds : null);

/** @param {TaskStatus} t */
export const roundsDone = (t) => `${number(t.round)} of ${number(t.rounds)}`;

/** A task can succeed although its devices failed, so its outcome decides how it looks. @param {TaskStatus} t */
export const taskBadge = (t) => badge(t.state, t.ended && hasTrouble(t) ? t.outcome?.severity : t.state);

/** @param {TaskStatus} t */
const hasTrouble = ({ outcome }) => outcome?.severity === "bad" || outcome?.severity === "warning";

/** @param {TaskStatus} t */
function troubleNote(t) {
  const text = hasTrouble(t) ? t.outcome?.line : t.error;
  return text && h("div.note.clipped", { title: text }, text);
}

/** @param {string} id */
export const taskLink = (id) => h("a", { href: `#/tasks/${id}` }, id);

/** @param {ResourceName} name @param {number | undefined} amount */
export const amountOf = ({ resource }, amount) => (resource === "memory" ? bytes(amount) : number(amount));

/** @param {Quantity} quantity */
function describe({ resource, grade, cluster, amount }) {
  const things = { cpu: count(amount, "core"), gpu: count(amount, "GPU"), memory: `${bytes(amount)} of memory` }[resource];
  return (things ?? `${count(amount, "phone")} of grade ${grade}`) + (cluster ? ` on ${cluster}` : "");
}

/** holding says what a running task holds, or for whose resources a queued one waits. @param {TaskStatus} t */
export function holding({ holds, waits_for: holders }) {
  if (holds) return h("div.note", {}, `Holds ${series(holds.map(describe))}.`);
  return holders && h("div.note", {}, "Waits for ", holders.map((id, i) => [i > 0 && ", ", taskLink(id)]), ".");
}

/** Running tasks come first, then the queue in its order, then the latest to end. @param {TaskStatus} t */
const rank = (t) => (t.ended ? 1e15 - Date.parse(t.ended) : (t.place ?? 0));

/** @param {import("../main.js").App} app @returns {import("../main.js").View} */
export function tasks(app) {
  /** @type {TaskStatus[]} */
  let all;
  let [from, rest] = [0, 0];
  return {
    title: "Tasks",
    async load() {
      if (Date.now() < rest) return;
      all = ((await get("tasks")).tasks ?? []).sort((/** @type {TaskStatus} */ a, /** @type {TaskStatus} */ b) => rank(a) - rank(b));
      rest = Date.now() + all.length; // a list of thousands is asked for less often
    },
    draw: () => [
      heading("Tasks", "Federated experiments. Those that fit the free resources start, by priority.",
        linkButton("#/submit", "Submit a task", "primary")),
      card("", all.length === 0
        ? empty("There is no task yet", [h("a", { href: "#/submit" }, "Submit one"), " from a form or a file."],
          ["Or run ", code("deviceflow tasks submit task.yaml")])
        : table(all.slice(from, from + pageSize), {
          Task: (t) => [h("a.name", { href: `#/tasks/${t.id}` }, t.id), troubleNote(t), holding(t)],
          State: (t) => [taskBadge(t), !!t.place && h("span.note", {}, ` place ${t.place}`)],
          Rounds: (t) => h("div.meter", {}, bar(t.round, t.rounds, "Rounds finished"), roundsDone(t)),
          "#Priority": (t) => t.priority,
          "#Submitted": (t) => time(t.submitted),
          "#Ran for": took,
        }),
      pager(from, all.length, (start) => ((from = start), app.draw()))),
    ],
  };
}
