// The queue of tasks.

import { get } from "../api.js";
import { h } from "../dom.js";
import { between, duration, number, time } from "../format.js";
import { badge, bar, card, code, empty, heading, linkButton, pageSize, pager, table } from "../parts.js";

/** @param {TaskStatus} t */
export const took = (t) => duration(t.started ? between(t.started, t.ended) : null);

/** @param {TaskStatus} t */
export const roundsDone = (t) => `${number(t.round)} of ${number(t.rounds)}`;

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
          Task: (t) => [h("a.name", { href: `#/tasks/${t.id}` }, t.id), t.error && h("div.note.clipped", {}, t.error)],
          State: (t) => [badge(t.state), !!t.place && h("span.note", {}, ` place ${t.place}`)],
          Rounds: (t) => h("div.meter", {}, bar(t.round, t.rounds, "Rounds finished"), roundsDone(t)),
          "#Priority": (t) => t.priority,
          "#Submitted": (t) => time(t.submitted),
          "#Took": took,
        }),
      pager(from, all.length, (start) => ((from = start), app.draw()))),
    ],
  };
}
