// What a task's rounds have come to: its model's metrics, its targets, and what became of its devices.

import { chart } from "../chart.js";
import { h } from "../dom.js";
import { duration, number, score } from "../format.js";
import { card, table } from "../parts.js";

/** @typedef {import("../chart.js").Series} Series @typedef {[string, string, string?]} Figure */

const [figuresShown, roundsShown] = [8, 200];
const builtIn = /** @type {const} */ (["loss", "accuracy", "auc"]);

/** metricsOf returns a round's own metrics, together with the built-in ones. @param {TaskRound} round */
const metricsOf = (round) => new Map([...builtIn.map((name) => /** @type {const} */ ([name, round[name]])), ...Object.entries(round.metrics ?? {})]
  .filter(([, value]) => value != null));

/** @param {TaskRound[]} rounds */
const metricNames = (rounds) => [...new Set(rounds.flatMap((round) => [...metricsOf(round).keys()]))];

/** The built-in metrics have titles. A model's own keep the names that it gave them. @param {string} name */
const titleOf = (name) => new Map([["loss", "Loss"], ["accuracy", "Accuracy"], ["auc", "AUC"]]).get(name) ?? name;

/** @param {Target} target @returns {Figure} */
function targetFigure({ metric, value, at_most: atMost, reached, round, seconds }) {
  const label = `Time to ${metric} ${atMost ? "≤" : "≥"} ${value}`;
  return reached ? [label, duration(seconds ?? 0), `in round ${round}, on its clock`] : [label, "–", "not reached"];
}

/** @param {TaskResult} result @returns {Figure[]} */
export function resultFigures({ rounds, clock, seconds, baseline, targets = [] }) {
  const last = rounds?.at(-1);
  if (!last) return [];
  /** @type {Figure[]} */
  const metrics = [...metricsOf(last)].slice(0, figuresShown).map(([name, value]) =>
    [titleOf(name), score(value), name === "accuracy" && baseline ? `baseline ${score(baseline)}` : undefined]);
  /** @type {Figure[]} */
  const virtual = clock === "virtual" ? [["Simulated time", duration(seconds), "on its virtual clock"]] : [];
  return [...virtual, ...targets.map(targetFigure), ...metrics];
}

/** @param {TaskResult} result */
export function resultCharts({ rounds: all, baseline, unscored, targets = [] }) {
  const rounds = all ?? [];
  const over = { x: rounds.map((r) => r.round), xKind: /** @type {const} */ ("whole"), xLabel: "round" };
  /** @param {string} name @param {number} ink @param {number} value @returns {Series} */
  const level = (name, ink, value) => ({ name, ink, style: "dashed", y: rounds.map(() => value) });
  const scores = rounds.map(metricsOf);

  /** @param {string} name */
  function metricCard(name) {
    const hasBaseline = name === "accuracy" && baseline !== undefined;
    return card(titleOf(name),
      chart({ ...over, zoom: true, yLabel: name, series: [
        { name, ink: 1, y: scores.map((metrics) => metrics.get(name) ?? null) },
        ...(hasBaseline ? [level("baseline", 5, baseline)] : []),
        ...targets.filter((target) => target.metric === name).map((target) => level("target", 3, target.value)),
      ] }),
      hasBaseline && h("p.note", {}, "The baseline is the accuracy of always predicting the commoner label, which takes no training."));
  }

  /** @param {string} name @param {number} ink @param {"devices" | "updates" | "dropped" | "stale" | "failed" | "busy"} key @returns {Series} */
  const counted = (name, ink, key) => ({ name, ink, y: rounds.map((r) => r[key] ?? 0) });
  const lost = [counted("dropped", 5, "dropped"), counted("stale", 4, "stale"), counted("failed", 2, "failed"), counted("still busy", 6, "busy")];
  return h("div.grid", {},
    unscored && card("Scores", h("p", {}, unscored)),
    metricNames(rounds).map(metricCard),
    card("Devices by round", chart({ ...over, yLabel: "devices", series: [
      counted("used", 3, "updates"), { ...counted("selected", 1, "devices"), style: "dashed" }, ...lost.filter((fate) => fate.y.some(Boolean)),
    ] })));
}

/** @param {TaskRound[]} all */
export function roundsTable(all) {
  const rounds = all.slice(-roundsShown).reverse();
  const [metric] = metricNames(rounds);
  return table(rounds, {
    Round: (r) => r.round,
    "#Took": (r) => duration(r.seconds),
    "#Selected": (r) => number(r.devices),
    "#Used": (r) => number(r.updates),
    "#Dropped": (r) => number(r.dropped),
    "#Failed": (r) => number(r.failed),
    ...(metric && { [`#${titleOf(metric)}`]: (/** @type {TaskRound} */ r) => score(metricsOf(r).get(metric)) }),
  });
}
