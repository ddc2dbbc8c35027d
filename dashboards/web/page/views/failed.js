// A flow's failed messages: to look at, to send again or to purge.

import { Failure, call, get, isRefusal, path, send, unchanged } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, time } from "../format.js";
import { button, code, repeatable, table } from "../parts.js";

const failuresShown = 10;
const moreHaveFailed = "Nothing was purged, because more messages have failed meanwhile. If they keep failing, pause the flow first.";

/** showFailed takes the user to the list. */
export function showFailed() {
  const list = document.getElementById("failed");
  list?.scrollIntoView();
  list?.focus();
}

/** @param {Changed} changed */
function describeResend({ messages, paused }) {
  if (messages === 0) return "No failed message was left to send again.";
  const done = `${count(messages, "message")} put back on the shelf`;
  return paused ? `${done}. Nothing leaves until the flow is resumed.` : `${done}, to be sent again now.`;
}

/** @param {Changed} changed */
const describePurge = ({ messages }) => (messages ? `${count(messages, "message")} purged.` : "No failed message was left to purge.");

/** @param {import("../main.js").App} app @param {import("./flow.js").Act} act @param {string} id */
export function failedMessages(app, act, id) {
  const base = path("flows", id, "failed");
  /** @type {{failed: FailedMessage[], next?: number}} */ let page = { failed: [] };
  /** @type {{from: number, kept: number, etag: string} | undefined} What the page was listed for. */ let listed;
  /** @type {{number: number, text: string} | undefined} */ let opened;
  let from = 0;

  /** @param {Flow} f @param {string} method @param {string} which @param {(changed: Changed) => string} describe */
  const change = (f, method, which, describe) => act(async () => {
    [opened, listed, from] = [undefined, undefined, 0];
    return describe(await call(method, base + which, undefined, unchanged(f)).catch((error) => {
      throw isRefusal(error, "conflict") ? new Failure(moreHaveFailed) : error;
    }));
  });
  /** No message is deleted that the question has not counted. @param {Flow} f */
  const purge = (f) => confirm(`Delete ${count(f.failed_kept, "failed message")} for good?`) &&
    change(f, "DELETE", `?before=${f.received}&at_most=${f.failed_kept}`, describePurge);
  /** @param {number} number */
  const open = (number) => act(async () => {
    opened = { number, text: await beginning(await send("GET", `${base}/${number}`)) };
    app.draw();
    document.getElementById("message")?.focus(); // it is under the list, so often out of sight
  });
  const turnTo = (/** @type {number} */ start) => () => ((from = start), app.refresh());

  return {
    /** Listing makes the flow sync, so it is done only when the page can have changed. @param {Flow} f */
    async load({ failed_kept: kept, etag }) {
      const same = listed?.from === from && listed.etag === etag && (page.next ? kept >= listed.kept : kept === listed.kept);
      const asked = { from, kept, etag };
      if (kept > 0 && !same) page = await get(`${base}?from=${from}&limit=${failuresShown}`);
      listed = asked;
    },
    /** @param {Flow} f */
    draw: (f) => f.failed_kept > 0 && h("section.card", { id: "failed", tabindex: -1, "aria-label": "Failed messages" },
      h("h2", {}, "Failed messages"),
      h("div.heading", {},
        h("p.note", {}, `${count(f.failed_kept, "message")} could not be delivered. Each is kept until you send it again or purge it.`),
        h("div.actions", {},
          button("Send all again", () => change(f, "POST", "/resend", describeResend)),
          button("Purge all", () => purge(f), { class: "danger" }))),
      table(page.failed, {
        Request: (m) => [code(`${m.method} ${m.target}`), m.device && h("div.note", {}, `from ${m.device}`)],
        "Last answer": (m) => m.error ?? `HTTP ${m.status}`,
        "#Number": (m) => m.number,
        "#Received": (m) => time(m.received),
        "#Size": (m) => bytes(m.size),
        "#": (m) => [
          button("Look", () => open(m.number), { class: "quiet" }),
          button("Send again", () => change(f, "POST", `/${m.number}/resend`, describeResend), { class: "quiet" }),
        ],
      }),
      (from > 0 || !!page.next) && h("div.pager", {},
        button("First", turnTo(0), { disabled: from === 0 }),
        button("Next", turnTo(page.next ?? 0), { ...repeatable, disabled: !page.next })),
      opened && h("div", {}, h("h3", {}, `Message ${opened.number}`), h("pre.text", { id: "message", tabindex: 0 }, opened.text))),
  };
}

/** beginning reads no more of a message than is worth showing. @param {Response} answer */
async function beginning(answer) {
  const most = 16_000;
  const reader = /** @type {ReadableStream} */ (answer.body).pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  for (let part; text.length <= most && !(part = await reader.read()).done; ) text += part.value;
  await reader.cancel();
  return text.length > most ? `${text.slice(0, most)}\n…` : text;
}
