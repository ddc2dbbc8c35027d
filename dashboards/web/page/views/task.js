// One task: how it stands, its progress, its log, and what can be saved of it.

import { Failure, call, download, get, isRefusal, path, send, unchanged } from "../api.js";
import { h } from "../dom.js";
import { count, duration, number, time } from "../format.js";
import { bar, button, card, empty, figures, heading, notice, table } from "../parts.js";
import { resultCharts, resultFigures, roundsTable } from "./results.js";
import { draftFrom } from "./task_draft.js";
import { holding, roundsDone, taskBadge, took } from "./tasks.js";

const linesKept = 1000;

/** @param {import("../main.js").App} app @param {string} id @returns {import("../main.js").View} */
export function task(app, id) {
  const base = path("tasks", id);
  /** @type {Task} */ let shown;
  /** @type {{etag: string, lines: string[], next: number}} */ let log = { etag: "", lines: [], next: 0 };
  /** Whether the id has passed to another task while this view was open. */ let replaced = false;

  /** @param {() => Promise<string | void>} action */
  const act = (action) => app.act(() => action().catch((error) => {
    throw isRefusal(error, "precondition_failed") ? new Failure("Nothing was done, because a newer task has this id now. Here it is.") : error;
  }));
  /** @param {Task} t */
  const stop = (t) => confirm(`Stop the task ${id}? It cannot be resumed.`) &&
    act(async () => describeStop(await call("POST", `${base}/stop`, undefined, unchanged(t))));
  /** @param {Task} t */
  const remove = (t) => confirm(`Delete the task ${id}, with its log, its result and its model?`) &&
    act(async () => (await send("DELETE", base, undefined, unchanged(t)), app.go("#/tasks"), "The task is deleted."));
  const copy = () => act(async () => void (draftFrom(await (await send("GET", `${base}/source`)).text()) && app.go("#/submit")));
  /** A document needs the pass, so it is fetched, and then given a link of its own. @param {string} part @param {string} [opensIn] */
  const fetchDocument = (part, opensIn) => act(async () => {
    const answer = await download(`${base}/${part}`);
    const name = /filename="?([^"]+)/.exec(answer.headers.get("Content-Disposition") ?? "")?.[1];
    const href = URL.createObjectURL(await answer.blob());
    /** @type {Partial<HTMLAnchorElement>} */
    const how = opensIn ? { href, target: opensIn } : { href, download: name };
    Object.assign(document.createElement("a"), how).click();
    if (!opensIn) setTimeout(() => URL.revokeObjectURL(href), 60_000); // The link keeps the whole file in memory.
  });

  return {
    title: id,
    async load() {
      const before = log;
      let more = await get(`${base}/logs?from=${before.next}`);
      const isOther = more.etag !== before.etag;
      if (isOther && before.next > 0) more = await get(`${base}/logs`);
      const t = isOther || !shown.ended ? await get(base) : shown; // a task that has ended changes no more
      if (log !== before) return;
      replaced ||= isOther && !!shown;
      shown = t;
      log = { etag: more.etag, next: more.next, lines: [...(isOther ? [] : before.lines), ...more.lines.map(brief)].slice(-linesKept) };
    },
    draw() {
      const t = shown;
      const rounds = t.result?.rounds ?? [];
      const hasReport = rounds.length > 0 || !!t.ended;
      const allocation = t.progress?.allocation ?? t.result?.allocation;
      return [
        heading([id, taskBadge(t)], summary(t),
          button("Open report", () => fetchDocument("report", "_blank"), { disabled: !hasReport, class: "primary" }),
          button("Save report", () => fetchDocument("report"), { disabled: !hasReport }),
          button("Save model", () => fetchDocument("model"), { disabled: t.round === 0 }),
          button("Edit a copy", copy),
          t.ended ? button("Delete", () => remove(t), { class: "danger" }) : button("Stop", () => stop(t), { class: "danger" })),
        replaced && notice("warning", h("p", {}, `The task that you opened has been deleted. This one was submitted at ${time(t.submitted)}.`)),
        t.outcome && notice(t.outcome.severity, h("p", { id: "outcome" }, t.outcome.line), holding(t),
          t.error?.includes("\n") && h("pre.text", { tabindex: 0 }, t.error)),
        figures([["Rounds", roundsDone(t)], ["Ran for", took(t), "on this server"], ...(t.result ? resultFigures(t.result) : [])]),
        t.result?.clock === "virtual" && h("p.note", {}, "This task has a virtual clock, which skips all waiting. ",
          "Its rounds' times are on that clock: they say how long real devices would take, not how long the server took."),
        t.progress && !t.ended && card(`Round ${t.progress.round}: ${t.progress.stage}`, table(t.progress.grades ?? [], {
          Grade: (g) => g.grade,
          Devices: (g) => h("div.meter", {}, bar(g.done, g.devices, `${g.grade} devices played`), `${number(g.done)} of ${number(g.devices)}`),
          "#Failed": (g) => number(g.failed),
        })),
        t.result && rounds.length > 0 && resultCharts(t.result),
        h("div.grid", {},
          card("Rounds", rounds.length ? roundsTable(rounds) : empty("No round has finished")),
          card("Log", log.lines.length ? logBox(log.lines) : empty("Nothing is logged yet"))),
        allocation && card("Allocation", allocationTable(allocation)),
      ];
    },
  };
}

/** @param {Task} t As it is after a stop. */
function describeStop({ state }) {
  if (state === "stopped") return "The task is stopped.";
  return state === "stopping" ? "The task has been told to stop, and has not ended yet." : `Nothing was stopped: the task had ${state} already.`;
}

/** @param {Task} t */
function summary({ waiting, place, result }) {
  if (waiting) return `Place ${place} in the queue: ${waiting}.`;
  return result?.strategy && `The updates of ${count(result.devices, "device")} leave ${result.strategy}.`;
}

/** @param {string[]} lines */
const logBox = (lines) => h("div.log", { tabindex: 0, role: "log", "aria-label": "Log", "aria-live": "off" }, h("pre", {}, lines.join("\n")));

/** brief leaves out the keys that every line of the server's own has, and unquotes its last value. @param {string} line */
function brief(line) {
  const [head, at, level, quoted, word] = /^time=(\d{4}-[\dT:.Z+-]+) level=(\w+) msg=(?:"([^"\\]*)"|(\S+))/.exec(line) ?? [];
  if (!head || isNaN(Date.parse(at))) return line;
  const values = line.slice(head.length).replace(/="((?:[^"\\]|\\.)*)"$/, (_, text) => `=${text.replace(/\\(["\\])/g, "$1")}`);
  const text = `${quoted ?? word}${values}`.replace(/^operator says=/, "> ");
  return `${time(at)} ${level === "INFO" ? "" : `${level} `}${text}`;
}

/** @param {Allocation} allocation */
export const allocationTable = (allocation) => table(allocation.fleet, {
  Grade: (p) => p.grade,
  "#Logical devices": (p) => number(p.logical),
  "#On phones": (p) => number(p.phones),
  "#Measured": (p) => number(p.benchmark),
  ...(!!allocation.seconds && { "#A round takes": (p) => (p.measured?.length ? "≈ " : "") + duration(p.seconds) }),
});
