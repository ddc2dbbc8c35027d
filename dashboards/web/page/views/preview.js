// The schedule of a draft, as the server has laid it out.

import { chart } from "../chart.js";
import { h } from "../dom.js";
import { count, duration, number, sentence, unitFor } from "../format.js";
import { figures } from "../parts.js";

const batchesShown = 30;

/** @param {Preview} preview */
export function schedule({ plan, summary, flow, readings = [] }) {
  const batches = !plan.step && !flow.strategy.points;
  const points = batches ? plan.points.slice(0, batchesShown) : plan.points;
  const [size, , unit] = unitFor(Math.max(plan.seconds, plan.step ? 0 : 1));
  const perBin = plan.step ?? 1;
  const sent = points.map((p) => (p.send - p.dropped) / perBin);
  const due = plan.points.reduce((sum, p) => sum + p.send, 0);
  const about = plan.estimated ? "≈ " : "";
  /** @type {import("../chart.js").Series} */
  const series = { name: "sent", ink: 1, style: plan.step ? "area" : "stems", y: sent };
  return [
    h("p.note", {}, `Messages leave ${summary}.`),
    chart({
      height: 300, step: (plan.step ?? 0) / size, xKind: batches ? "whole" : undefined,
      x: points.map((p, i) => (batches ? i + 1 : p.at / size)),
      xLabel: batches ? "batch" : flow.round ? `${unit} after the round closes` : unit,
      yLabel: plan.step ? "messages a second" : "messages",
      series: plan.dropped ? [{ ...series, name: "due, before drops", ink: 5, y: points.map((p) => p.send / perBin) }, series] : [series],
    }),
    figures([
      ["Sent", about + number(due - plan.dropped)],
      ["Dropped", about + number(plan.dropped)],
      ["Peak", number(Math.max(0, ...sent)), plan.step ? "a second" : "at once"],
      ["Ends after", duration(batches ? null : plan.seconds)],
    ]),
    h("div", {}, readings.map((line) => h("p.note", {}, sentence(line)))),
    due < plan.messages && h("p.note", {}, `No point takes ${count(plan.messages - due, "message")}, so the next round opens with them.`),
  ];
}
