// One task: its progress, its model's scores, its log and its report.

import { get, path, send } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { count, duration, fixed, number, time } from "../format.js";
import { badge, bar, button, card, empty, figures, heading, table } from "../parts.js";
import { roundsDone, took } from "./tasks.js";

const linesKept = 1000;

/** @param {import("../main.js").App} app @param {string} id @returns {import("../main.js").View} */
export function task(app, id) {
  const base = path("tasks", id);
  /** @type {Task} */ let t;
  /** @type {string[]} */ let lines = [];
  let [next, logEnded] = [0, false];

  const stop = () => confirm(`Stop the task ${id}? It cannot be resumed.`) &&
    app.act(async () => (await send("POST", `${base}/stop`), "The task is stopped."));
  const remove = () => confirm(`Delete the task ${id}, with its log and its result?`) &&
    app.act(async () => (await send("DELETE", base), app.go("#/tasks"), "The task is deleted."));
  /** The report needs the pass, so it is fetched, and then given a link of its own. @param {Partial<HTMLAnchorElement>} how */
  const report = (how) => app.act(async () => {
    const href = URL.createObjectURL(await (await send("GET", `${base}/report`)).blob());
    Object.assign(document.createElement("a"), { href, ...how }).click();
  });

  return {
    title: id,
    async load() {
      if (logEnded && t.ended) return void (await get("resources")); // nothing more will change, but the server may go
      const from = next;
      const [shown, log] = await Promise.all([get(base), get(`${base}/logs?from=${from}`)]);
      if (from === next) [t, lines, next, logEnded] = [shown, [...lines, ...(log.lines ?? []).map(brief)].slice(-linesKept), log.next, log.ended];
    },
    draw() {
      const rounds = t.result?.rounds ?? [];
      const last = rounds.at(-1);
      const allocation = t.progress?.allocation ?? t.result?.allocation;
      return [
        heading([id, badge(t.state)], summary(t),
          button("Open report", () => report({ target: "_blank" }), { disabled: !last, class: "primary" }),
          button("Save report", () => report({ download: `${id}.html` }), { disabled: !last }),
          t.ended ? button("Delete", remove, { class: "danger" }) : button("Stop", stop, { class: "danger" })),
        t.error && h("pre.text.bad", { role: "alert" }, t.error),
        figures([
          ["Rounds", roundsDone(t)], ["Time", took(t)],
          ["Loss", fixed(last?.loss, 4)], ["Accuracy", fixed(last?.accuracy, 4)], ["AUC", fixed(last?.auc, 4)],
        ]),
        t.progress && !t.ended && card(`Round ${t.progress.round}: ${t.progress.stage}`, table(t.progress.grades ?? [], {
          Grade: (g) => g.grade,
          Devices: (g) => h("div.meter", {}, bar(g.done, g.devices, `${g.grade} devices played`), `${number(g.done)} of ${number(g.devices)}`),
          "#Failed": (g) => number(g.failed),
        })),
        rounds.some((r) => r.loss !== null) && scores(rounds),
        h("div.grid", {},
          card("Rounds", last ? roundsTable(rounds) : empty("No round has finished yet")),
          card("Log", lines.length ? logBox(lines) : empty("Nothing is logged yet"))),
        allocation && card("Allocation", allocationTable(allocation)),
      ];
    },
  };
}

/** @param {Task} t */
function summary({ waiting, place, result }) {
  if (waiting) return `Place ${place} in the queue: ${waiting}.`;
  return result && `The updates of ${count(result.devices, "device")} leave ${result.strategy}.`;
}

/** @param {string[]} lines */
const logBox = (lines) => h("div.log", { tabindex: 0, role: "log", "aria-live": "off" }, h("pre", {}, lines.join("\n")));

/** brief leaves out the keys that every line of the server's own has. @param {string} line */
const brief = (line) => line.replace(/^time=(\d{4}-[\dT:.Z+-]+) level=(\w+) msg=(?:"([^"\\]*)"|(\S+))/, (whole, at, level, quoted, word) =>
  (isNaN(Date.parse(at)) ? whole : `${time(at)} ${level === "INFO" ? "" : level} ${quoted ?? word}`));

/** @param {TaskRound[]} rounds */
function scores(rounds) {
  const over = { x: rounds.map((r) => r.round), xKind: /** @type {const} */ ("whole"), xLabel: "round", zoom: true };
  return h("div.grid", {},
    card("Loss", chart({ ...over, yLabel: "log loss on held-out devices", series: [{ name: "loss", ink: 1, y: rounds.map((r) => r.loss) }] })),
    card("Accuracy", chart({ ...over, yLabel: "on held-out devices", series: [
      { name: "accuracy", ink: 1, y: rounds.map((r) => r.accuracy) },
      { name: "AUC", ink: 3, y: rounds.map((r) => r.auc) },
    ] })));
}

/** @param {TaskRound[]} rounds */
const roundsTable = (rounds) => table(rounds.slice(-200).reverse(), {
  Round: (r) => r.round,
  "#Took": (r) => duration(r.seconds),
  "#Updates": (r) => number(r.updates),
  "#Dropped": (r) => number(r.dropped),
  "#Failed": (r) => number(r.failed),
  "#Loss": (r) => fixed(r.loss, 4),
});

/** @param {Allocation} allocation */
export const allocationTable = (allocation) => table(allocation.fleet, {
  Grade: (p) => p.grade,
  "#Logical devices": (p) => number(p.logical),
  "#On phones": (p) => number(p.phones),
  "#Measured": (p) => number(p.benchmark),
  ...(!!allocation.seconds && { "#A round takes": (p) => (p.measured?.length ? "≈ " : "") + duration(p.seconds) }),
});
