// One flow: what it takes and where it sends it, its counts, and what can be done to it.

import { Failure, call, get, isRefusal, path, send, unchanged } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, number } from "../format.js";
import { button, card, code, empty, facts, figures, heading, linkButton } from "../parts.js";
import { describeAttempt, errorAnswers, statuses, trouble } from "./answers.js";
import { failedMessages, showFailed } from "./failed.js";
import { flowBadges } from "./flows.js";
import { charts, roundsCard } from "./timeline.js";

/** @typedef {import("../main.js").App["act"]} Act */

/** The warning for a flow that the server's own file or flags name. @param {string} what */
export const undoneByRestart = (what) => `This flow is in the server's file or flags, so the server's next restart or reload ${what}.`;

/** @param {import("../main.js").App} app @param {string} id @param {URLSearchParams} query @returns {import("../main.js").View} */
export function flow(app, id, query) {
  const base = path("flows", id);
  /** @type {Flow} */ let status;
  /** @type {Timeline} */ let timeline;

  /** @type {Act} */
  const act = (action) => app.act(() => action().catch((error) => {
    if (isRefusal(error, "precondition_failed")) throw new Failure("Nothing was done, because the flow has changed meanwhile. Here it is now.");
    if (isRefusal(error, "not_empty")) throw new Failure("The flow was not removed, because messages have come. Press Remove to delete them too.");
    throw error;
  }));
  const failed = failedMessages(app, act, id);
  /** @param {string} command */
  const steer = (command) => () => act(async () => (await call("POST", `${base}/${command}`)).done);

  /** @param {Flow} f As the user sees it. */
  const remove = (f) => confirm(removalQuestion(f)) && act(async () => {
    await send("DELETE", `${base}?force=${!!f.error || messagesIn(f) > 0}`, undefined, unchanged(f));
    app.go("#/flows");
    return f.in_file ? "The flow is removed, until the server restarts or reloads its file." : "The flow is removed.";
  });

  /** @param {Flow} f */
  const stopped = (f) => [
    heading([id, ...flowBadges(f)], "It takes no messages, and its counts are not known.",
      button("Remove with its messages", () => remove(f), { class: "danger" })),
    card("Why it has stopped", h("p", {}, f.error)),
  ];

  /** @param {Flow} f */
  const running = (f) => [
    heading([id, ...flowBadges(f)], `Messages leave ${f.summary}.`,
      button("Close round", steer("close"), { disabled: f.round_messages === 0 }),
      f.paused ? button("Resume", steer("resume")) : button("Pause", steer("pause")),
      button("Flush", steer("flush"), { disabled: f.shelved === 0, title: "Send all that waits, now" }),
      linkButton(`#/editor/${id}`, "Edit", "primary"),
      button("Remove", () => remove(f), { class: "danger" })),
    card("", route(f)),
    trouble(f, timeline.now),
    counts(f),
    h("div", {}, f.received > 0 ? charts(timeline) : nothingYet(f)),
    failed.draw(f),
    (!!f.config.round || timeline.rounds.length > 0) && roundsCard(f, timeline.rounds),
  ];

  return {
    title: id,
    async load() {
      /** @type {Flow} */
      const f = await get(base);
      if (!f.error) [timeline] = await Promise.all([get(`${base}/timeline`), failed.load(f)]); // a stopped flow has nothing else to tell
      status = f;
    },
    draw: () => (status.error ? stopped(status) : running(status)),
    opened: () => void (query.has("failed") && showFailed()),
  };
}

/** @param {Flow} f */
const messagesIn = (f) => f.shelved + f.in_flight + f.failed_kept;

/** @param {Flow} f */
function removalQuestion(f) {
  const held = f.error ? "its messages" : messagesIn(f) > 0 && `its ${count(messagesIn(f), "message")}, and any that come meanwhile,`;
  return [
    held ? `Remove the flow ${f.id}, and delete ${held} for good?` : `Remove the flow ${f.id}?`,
    "What it takes will no longer be shaped, unless another flow takes it.",
    f.in_file && undoneByRestart("brings it back"),
  ].filter(Boolean).join("\n\n");
}

/** @param {Flow} f */
function deviceGets(f) {
  if (f.each === "message") return "an open connection, in which each message waits its turn";
  return f.reply === "ack" ? "an answer once it is stored" : "the upstream's answer";
}

/** @param {Flow} f */
function route(f) {
  /** @type {[string, string | undefined][]} */
  const all = [
    ["Takes", f.draining ? "nothing more; it goes once it is empty" : f.takes],
    ["Sends to", f.upstream?.join(", ")],
    ["Devices get", deviceGets(f)],
    ["Comes from", f.in_file ? "a file or flags" : undefined],
    ["Answers so far", statuses(f)],
    ["Last error", f.last_error && describeAttempt(f.last_error)],
  ];
  return facts(all.filter(([, value]) => value));
}

/** @param {Flow} f */
function nothingYet(f) {
  const isPlainHTTP = f.upstream?.[0].startsWith("http") && f.each === "request";
  return card("", empty("No message has come yet",
    `Point your devices at the address that the proxy printed at start.${isPlainHTTP ? " Or make some traffic, with that address:" : ""}`,
    isPlainHTTP && code(`deviceflow load 'http://ADDRESS${samplePath(f)}' --rate 200 --over 30s --data hello`)));
}

/** samplePath is a path that the flow takes, fit to stand between a shell's single quotes. @param {Flow} f */
const samplePath = (f) => (f.config.match?.path ?? "/").replace(/\*$/, "").replaceAll("'", "%27");

/** @param {Flow} f */
function shelfNote(f) {
  if (f.retrying) return `${number(f.retrying)} to retry`;
  if (f.delayed) return `${number(f.delayed)} delayed`;
  return bytes(f.shelved_bytes) + (f.failed_kept > 0 ? ", with the failed" : "");
}

/** A held request counts as delivered whatever its device was answered. @param {Flow} f */
const deliveredNote = (f) => f.reply === "hold" && errorAnswers(f) > 0 && h("span.bad", {}, `${number(errorAnswers(f))} got an error`);

/** @param {Flow} f */
const counts = (f) => figures([
  ["Received", number(f.received)],
  ["Shelved", number(f.shelved), shelfNote(f)],
  ["In flight", number(f.in_flight)],
  ["Delivered", number(f.delivered), deliveredNote(f)],
  ["Dropped", number(f.dropped)],
  f.failed_kept > 0
    ? ["Failed", button(number(f.failed), showFailed, { class: "quiet bad", "aria-label": `Show the ${count(f.failed_kept, "failed message")}` })]
    : ["Failed", number(f.failed), f.failed > 0 && "held, so not kept"],
  ["Abandoned", number(f.abandoned)],
]);
