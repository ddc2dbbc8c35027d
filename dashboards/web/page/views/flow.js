// One flow: what it planned and did, its rounds, and its failed messages.

import { call, get, path, send } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { between, bytes, count, duration, number, time } from "../format.js";
import { badge, button, card, code, empty, figures, heading, linkButton, table } from "../parts.js";
import { flowState } from "./flows.js";

const failuresShown = 10;

/** @param {import("../main.js").App} app @param {string} id @returns {import("../main.js").View} */
export function flow(app, id) {
  const base = path("flows", id);
  /** @type {Flow} */ let status;
  /** @type {Timeline} */ let timeline;
  /** @type {{failed: Failure[], next?: number, from?: number, kept: number}} */ let failures = { failed: [], kept: 0 };
  /** @type {{number: number, text: string} | undefined} */ let opened;
  let from = 0;

  /** @param {string} command @param {string} done */
  const steer = (command, done) => () => app.act(async () => (await send("POST", `${base}/${command}`), done));
  /** @param {string} method @param {string} which @param {string} done */
  const refate = (method, which, done) => app.act(async () => {
    const { messages } = await call(method, `${base}/failed${which}`);
    [opened, from, failures.from] = [undefined, 0, undefined];
    return `${count(messages, "message")} ${done}.`;
  });
  /** @param {number} number */
  const open = (number) => app.act(async () => {
    opened = { number, text: await beginning(await send("GET", `${base}/failed/${number}`)) };
    app.draw();
    document.getElementById("message")?.focus(); // it is under the list, so often out of sight
  });
  const purge = () => confirm(`Delete ${count(status.failed_kept, "failed message")} for good?`) && refate("DELETE", "", "purged");
  const remove = () => confirm(`Remove the flow ${id}? Its requests will pass through unshaped.`) &&
    app.act(async () => (await send("DELETE", base), app.go("#/flows"), "The flow is removed."));

  const removeByForce = () => confirm(`Remove the flow ${id}, and delete its messages for good?`) &&
    app.act(async () => (await send("DELETE", `${base}?force=true`), app.go("#/flows"), "The flow is removed."));

  const stopped = () => [
    heading([id, badge(flowState(status))], "It takes no messages, and its counts are not known.",
      button("Remove with its messages", removeByForce, { class: "danger" })),
    card("Why it has stopped", h("p", {}, status.error)),
  ];

  const failedCard = () => card("Failed messages",
    h("div.heading", {},
      h("p.note", {}, `${count(status.failed_kept, "message")} could not be delivered. Each is kept until you send it again or purge it.`),
      h("div.actions", {},
        button("Send all again", () => refate("POST", "/resend", "sent again")),
        button("Purge all", purge, { class: "danger" }))),
    table(failures.failed, {
      Request: (m) => [code(`${m.method} ${m.target}`), m.device && h("div.note", {}, `from ${m.device}`)],
      "Last answer": (m) => m.error ?? `HTTP ${m.status}`,
      "#Number": (m) => m.number,
      "#Received": (m) => time(m.received),
      "#Size": (m) => bytes(m.size),
      "#": (m) => [
        button("Look", () => open(m.number), { class: "quiet" }),
        button("Send again", () => refate("POST", `/${m.number}/resend`, "sent again"), { class: "quiet" }),
      ],
    }),
    (from > 0 || !!failures.next) && h("div.pager", {},
      button("First", () => ((from = 0), app.refresh()), { disabled: from === 0 }),
      button("Next", () => ((from = failures.next ?? 0), app.refresh()), { disabled: !failures.next })),
    opened && h("div", {}, h("h3", {}, `Message ${opened.number}`), h("pre.text", { id: "message", tabindex: 0 }, opened.text)));

  return {
    title: id,
    async load() {
      status = await get(base);
      if (status.error) return; // a stopped flow has nothing else to tell
      timeline = await get(`${base}/timeline`);
      // Listing makes the flow sync, so it is done only when the page of failures can have changed.
      const kept = status.failed_kept;
      const same = failures.from === from && (failures.next ? kept >= failures.kept : kept === failures.kept);
      if (kept > 0 && !same) failures = { ...(await get(`${base}/failed?from=${from}&limit=${failuresShown}`)), from };
      failures.kept = kept;
    },
    draw: () => status.error ? stopped() : [
      heading([id, badge(flowState(status))], `Messages leave ${status.summary}.`,
        button("Close round", steer("close", "The round is closed."), { disabled: status.round_messages === 0 }),
        status.paused ? button("Resume", steer("resume", "The flow goes on.")) : button("Pause", steer("pause", "Paused. It still takes messages.")),
        button("Flush", steer("flush", "All that was shelved is due now."), { disabled: status.shelved === 0, title: "Send all that waits, now" }),
        linkButton(`#/editor/${id}`, "Edit", "primary"),
        button("Remove", remove, { class: "danger" })),
      counts(status),
      ...(status.received > 0 ? charts(timeline) : [card("", empty("No message has come yet",
        "Point your devices at the address that the proxy printed at start. Or make some traffic, with that address:",
        code(`deviceflow load 'http://ADDRESS${samplePath(status)}' --rate 200 --over 30s --data hello`)))]),
      status.failed_kept > 0 && failedCard(),
      (!!status.config.round || timeline.rounds.length > 0) && roundsCard(status, timeline.rounds),
    ],
  };
}

/** samplePath is a path that the flow takes, fit to stand between a shell's single quotes. @param {Flow} f */
const samplePath = (f) => (f.config.match?.path ?? "/").replace(/\*$/, "").replaceAll("'", "%27");

/** @param {Flow} f */
const shelfNote = (f) => (f.retrying ? `${number(f.retrying)} to retry` : f.delayed ? `${number(f.delayed)} delayed` : bytes(f.shelved_bytes));

/** beginning reads no more of a message than is worth showing. @param {Response} answer */
async function beginning(answer) {
  const most = 16_000;
  const reader = /** @type {ReadableStream} */ (answer.body).pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  for (let part; text.length <= most && !(part = await reader.read()).done; ) text += part.value;
  await reader.cancel();
  return text.length > most ? `${text.slice(0, most)}\n…` : text;
}

/** @param {Flow} f */
const counts = (f) => figures([
  ["Received", number(f.received)],
  ["Shelved", number(f.shelved), shelfNote(f)],
  ["In flight", number(f.in_flight)],
  ["Delivered", number(f.delivered)],
  ["Dropped", number(f.dropped)],
  ["Failed", number(f.failed)],
  ["Abandoned", number(f.abandoned)],
]);

/** @param {Timeline} timeline */
function charts(timeline) {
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
const roundsCard = (f, rounds) => card("Rounds",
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
