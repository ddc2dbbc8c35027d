// The resource pool, and the phones.

import { get } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { bytes, number } from "../format.js";
import { badge, bar, card, code, empty, figures, heading, table } from "../parts.js";
import { amountOf, taskLink } from "./tasks.js";

const readingsKept = 300;

/** @returns {import("../main.js").View} */
export function resources() {
  /** @type {Usage[]} */ let pool;
  /** @type {Phone[]} */ let phones;
  /** @type {Map<string, Reading[]>} Since this view was opened. */ const readings = new Map();

  return {
    title: "Resources",
    async load() {
      const [a, b] = await Promise.all([get("resources"), get("phones")]);
      [pool, phones] = [a.resources ?? [], b.phones ?? []];
      for (const { id, reading } of phones) {
        // A measurement counts its seconds from zero, so those that are not earlier are of another, or this very one.
        const earlier = readings.get(id)?.filter((r) => reading && r.seconds < reading.seconds) ?? [];
        readings.set(id, reading ? [...earlier.slice(-readingsKept), reading] : []);
      }
    },
    draw: () => [
      heading("Resources", "A running task freezes what it needs, and releases it when it ends."),
      card("Pool", poolTable(pool)),
      card("Phones", phones.length ? phoneTable(phones) : empty("No phone is attached",
        ["Connect Android phones with USB debugging on, and check them with ", code("deviceflow phones list"), "."],
        ["Then start the server with ", code("--phones FILE"), "."])),
      h("div.grid", {}, phones.filter((p) => p.reading).map((p) => readingCard(p, readings.get(p.id) ?? []))),
    ],
  };
}

/** @param {Usage[]} pool */
function poolTable(pool) {
  /** @type {Record<string, string>} */
  const names = { cpu: "CPU cores", memory: "Memory", gpu: "GPUs" };
  return table(pool, {
    Resource: (u) => [h("span.name", {}, names[u.resource] ?? `Phones of grade ${u.grade}`), u.cluster && h("div.note", {}, `on ${u.cluster}`)],
    Frozen: (u) => h("div.meter", {}, bar(u.frozen, u.capacity, `${u.resource} frozen`), amountOf(u, u.frozen)),
    "Held by": (u) => u.holders?.map(({ task, amount }) => h("div", {}, taskLink(task), h("span.note", {}, ` ${amountOf(u, amount)}`))) ?? "–",
    "#Free": (u) => amountOf(u, u.free),
    "#Capacity": (u) => amountOf(u, u.capacity),
    "#Measured use": (u) => amountOf(u, u.used),
  });
}

/** @param {Phone[]} phones */
const phoneTable = (phones) => table(phones, {
  Phone: (p) => [h("span.name", {}, p.model || p.id), p.simulated && badge("simulated"), h("div.note", {}, p.remedy ?? p.id)],
  State: (p) => [badge(p.state), p.task && h("div.note", {}, "in ", taskLink(p.task))],
  Grade: (p) => p.grade || "–",
  "#Android": (p) => p.android || "–",
  "#Cores": (p) => number(p.cores),
  "#Memory": (p) => number(p.memory_gb, "GB"),
  "#Battery": (p) => number(p.battery_percent, "%"),
});

/** @param {Phone} p @param {Reading[]} readings */
function readingCard(p, readings) {
  const now = /** @type {Reading} */ (p.reading);
  const over = { x: readings.map((r) => r.seconds), xLabel: "seconds", height: 190 };
  return card(`${p.model} · ${p.id}`,
    h("p.note", {}, `The stage of the measurement is “${now.stage}”.`),
    figures([
      ["Current", number(now.current_ma, "mA")], ["Voltage", number(now.voltage_mv, "mV")],
      ["CPU", number(now.cpu_percent, "%")], ["Memory (PSS)", bytes(now.pss_kib && now.pss_kib * 1024)],
    ]),
    now.supply !== "battery" && h("p.note.bad", {}, "It is not known to run on its battery, so the current does not show what it uses."),
    chart({ ...over, yLabel: "mA out of the battery", series: [{ name: "current", ink: 2, y: readings.map((r) => r.current_ma) }] }),
    chart({ ...over, yLabel: "CPU, % of one core", series: [{ name: "CPU", ink: 1, y: readings.map((r) => r.cpu_percent) }] }));
}
