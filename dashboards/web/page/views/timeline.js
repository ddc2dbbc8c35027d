// A flow's recent past and its plan: the charts, and the table of rounds.

import { chart } from "../chart.js";
import { h } from "../dom.js";
import { between, duration, number, time } from "../format.js";
import { badge, card, table } from "../parts.js";

/** @param {Timeline} timeline */
export function charts(timeline) {
  const now = Date.parse(timeline.now) / 1000;
  const present = Math.floor(now);
  const byTime = new Map(timeline.seconds.map((s) => [s.at, s]));
  const first = Math.min(timeline.seconds[0].at, present - 20);
  const upTo = (/** @type {number} */ last) => Array.from({ length: last - first + 1 }, (_, i) => first + i);
  const [past, all] = [upTo(present - 1), upTo(Math.max(timeline.seconds.at(-1)?.at ?? 0, present + 1))];
  const ahead = timeline.seconds.some((s) => s.at > present);

  // The present second is not over, so what has happened in it would look like a dip.
  /** @param {number[]} x @param {"planned" | "released" | keyof Counts} key */
  const amount = (x, key) => x.map((at) => (at < present || (key === "planned" && ahead) ? (byTime.get(at)?.[key] ?? 0) : null));
  // Before the first second nothing happened, so the shelf held what it did when that began.
  const { shelved = 0, received = 0, delivered = 0, dropped = 0, failed = 0, abandoned = 0 } = timeline.seconds[0];
  const before = Math.max(shelved - received + delivered + dropped + failed + abandoned, 0);
  const depth = past.map((at) => (byTime.has(at) ? (byTime.get(at)?.shelved ?? 0) : before));
  const over = { xKind: /** @type {const} */ ("clock"), xLabel: "time", step: 1, x: past };
  /** @param {"lateness_ms" | "latency_ms"} key */
  const spread = (key) => chart({ ...over, yLabel: "milliseconds", series: [
    { name: "mean", ink: 1, y: past.map((at) => byTime.get(at)?.[key]?.mean ?? null) },
    { name: "worst", ink: 2, y: past.map((at) => byTime.get(at)?.[key]?.max ?? null) },
  ] });

  return [
    card("Planned and released", chart({ ...over, x: all, now, height: 290, yLabel: "messages a second", series: [
      { name: "released", ink: 1, style: "area", y: amount(all, "released") },
      { name: "planned", ink: 2, style: "dashed", y: amount(all, "planned") },
    ] })),
    h("div.grid", {},
      card("Shelf", chart({ ...over, yLabel: "messages waiting", series: [{ name: "waiting", ink: 1, style: "area", y: depth }] })),
      card("Fates", chart({ ...over, yLabel: "messages a second", series: [
        { name: "delivered", ink: 3, style: "area", y: amount(past, "delivered") },
        { name: "dropped", ink: 5, y: amount(past, "dropped") },
        ...[
          { name: "abandoned", ink: 4, y: amount(past, "abandoned") },
          { name: "failed", ink: 2, y: amount(past, "failed") },
        ].filter((fate) => fate.y.some(Boolean)),
      ] })),
      card("Lateness", spread("lateness_ms")),
      card("Upstream latency", spread("latency_ms"))),
  ];
}

/** @param {Flow} f @param {FlowRound[]} rounds */
export const roundsCard = (f, rounds) => card("Rounds",
  h("p.note", {}, `Round ${f.round} is open, with ${number(f.round_messages)}`,
    f.config.round?.messages && ` of ${number(f.config.round.messages)}`, " messages.",
    rounds.some((r) => r.deferred) && " A message that is delayed or retried leaves its round, so its fate is not counted here."),
  rounds.length > 0 && table(rounds.toReversed(), {
    Round: (r) => [r.round, !r.ended && badge("running")],
    Closed: (r) => time(r.closed),
    "#Took": (r) => duration(r.ended ? between(r.closed, r.ended) : null),
    "#Messages": (r) => number(r.messages),
    "#Delivered": (r) => number(r.delivered),
    "#Dropped": (r) => number(r.dropped),
    "#Failed": (r) => number(r.failed),
    "#Abandoned": (r) => number(r.abandoned),
    "#Delayed or retried": (r) => number(r.deferred),
    "#Worst lateness": (r) => duration(r.max_lateness_ms / 1000),
  }));
