// A live chart, which fits its box and shows its values under the pointer or the arrow keys.
// The page draws its own charts, because charts from the server would cost it CPU at every refresh, and could not follow the pointer.

import { h, render } from "./dom.js";
import { clock, number, scientific, score } from "./format.js";

/**
 * @typedef {{name: string, y: (number | null)[], ink: number, style?: "line" | "dashed" | "area" | "stems"}} Series
 * @typedef {object} Chart
 * @prop {number[]} x Ascending.
 * @prop {Series[]} series
 * @prop {string} xLabel
 * @prop {string} yLabel
 * @prop {number} [step] Each x begins a bin this wide.
 * @prop {"clock" | "whole"} [xKind] Unix seconds, or whole numbers.
 * @prop {number} [now] An x to mark.
 * @prop {boolean} [zoom] The y axis may leave out zero.
 * @prop {number} [height]
 * @typedef {(value: number) => number} Scale
 */

/** @param {Chart} data */
export const chart = (data) =>
  h("df-chart", { data, tabindex: 0, role: "group", "aria-label": `${data.yLabel} by ${data.xLabel}. Arrow keys read values.` });

const dot = "m0,-1a1,1 0 0 0 0,2a1,1 0 0 0 0,-2"; // for a point that has no neighbour
const margin = { top: 26, right: 22, bottom: 42, left: 56 };

/** @param {number} at */
function tickText(at) {
  const size = Math.abs(at);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return scientific(at);
  return at.toLocaleString("en", { maximumFractionDigits: 9, notation: size >= 1e6 ? "compact" : "standard" });
}

/** roundStep returns a step that cuts a span into at most so many parts. @param {number} span @param {number} most @param {number[]} [choices] */
function roundStep(span, most, choices) {
  const least = span / Math.max(most, 1);
  const power = 10 ** Math.floor(Math.log10(least));
  return (choices ?? [power, 2 * power, 5 * power]).find((step) => step >= least) ?? 10 * power;
}

/** @param {number} from @param {number} to @param {number} step */
function multiples(from, to, step) {
  const first = Math.ceil(from / step - 1e-9);
  return Array.from({ length: Math.floor(to / step + 1e-9) - first + 1 }, (_, i) => Number(((first + i) * step).toPrecision(12)));
}

/** @param {Chart} c @param {number} width @param {number} height */
function axes(c, width, height) {
  const values = c.series.flatMap((s) => s.y.filter((y) => y !== null));
  const [least, most] = c.zoom && values.length ? [Math.min(...values), Math.max(...values)] : [Math.min(0, ...values), Math.max(0, ...values)];
  const span = Math.max(most - least, Math.abs(most) / 100) || 1; // so that a tiny difference does not fill the chart
  const yStep = Math.max(roundStep(span, (height - 70) / 32), !c.zoom && values.every(Number.isInteger) ? 1 : 0);
  const y0 = Math.floor(least / yStep) * yStep;
  const y1 = Math.max(Math.ceil(most / yStep) * yStep, y0 + yStep);

  let [x0, x1] = [c.x[0] ?? 0, (c.x.at(-1) ?? 0) + (c.step ?? 0)];
  const room = x0 === x1 ? 1 : c.series[0].style === "stems" ? (x1 - x0) / 25 : 0;
  [x0, x1] = [x0 - room, x1 + room];
  const xStep = roundStep(x1 - x0, width / 110, c.xKind && [1, 2, 5, 10, ...(c.xKind === "clock" ? [15, 30, 60, 120, 300] : [20, 50])]);
  return {
    xTicks: multiples(x0, x1, xStep),
    yTicks: multiples(y0, y1, yStep),
    x: /** @type {Scale} */ (x) => margin.left + ((x - x0) / (x1 - x0)) * (width - margin.left - margin.right),
    y: /** @type {Scale} */ (y) => height - margin.bottom - ((y - y0) / (y1 - y0)) * (height - margin.top - margin.bottom),
  };
}

/** @param {Chart} c @param {Series} s @param {Scale} toX @param {Scale} toY */
function draw(c, s, toX, toY) {
  const floor = toY(0).toFixed(1);
  let path = "";
  s.y.forEach((value, i) => {
    if (value === null) return;
    const [left, right, y] = [toX(c.x[i]), toX(c.x[i] + (c.step ?? 0)), toY(value)].map((n) => n.toFixed(1));
    const [first, last] = [s.y[i - 1] == null, s.y[i + 1] == null];
    if (s.style === "stems") path += value ? `M${left},${floor}V${y}` : "";
    else if (s.style === "area") path += `${first ? `M${left},${floor}` : ""}L${left},${y}H${right}${last ? `V${floor}` : ""}`;
    else path += `${first ? "M" : "L"}${(Number(left) + Number(right)) / 2},${y}${first && last ? dot : ""}`;
  });
  const spacing = (toX(c.x.at(-1) ?? 0) - toX(c.x[0] ?? 0)) / (c.x.length - 1) || Infinity;
  const width = s.style === "stems" ? Math.max(Math.min(0.7 * spacing, 12), 1) : 2;
  return h(`path.ink${s.ink}.${s.style ?? "line"}`, { d: path, "stroke-width": width, "data-series": s.name });
}

class LiveChart extends HTMLElement {
  /** @type {Chart | undefined} */ #chart;
  /** @type {number | undefined} The pointer's place, in pixels from the left. */ #pointer;
  /** @type {number[]} The middle of each x, likewise. */ #places = [];
  #width = 0;
  #sizes = new ResizeObserver(([entry]) => {
    this.#width = entry.contentRect.width;
    this.#draw();
  });

  /** @param {Chart} c */
  set data(c) {
    this.#chart = c;
    this.#draw();
  }

  connectedCallback() {
    this.#sizes.observe(this);
    this.onpointermove = (/** @type {PointerEvent} */ e) => this.#point(e.clientX - this.getBoundingClientRect().left);
    this.onpointerleave = this.onblur = () => this.#point(undefined);
    this.onkeydown = (/** @type {KeyboardEvent} */ e) => {
      const move = { ArrowLeft: -1, ArrowRight: 1 }[e.key];
      if (!move) return;
      e.preventDefault();
      this.#point(this.#places[this.#nearest() + move] ?? this.#pointer ?? this.#places[0]);
    };
  }

  disconnectedCallback() {
    this.#sizes.disconnect();
  }

  /** @param {number | undefined} pointer */
  #point(pointer) {
    this.#pointer = pointer;
    this.#draw();
  }

  /** The index of the x nearest the pointer, or -1. */
  #nearest() {
    const distances = this.#places.map((place) => Math.abs(place - (this.#pointer ?? NaN)));
    return distances.indexOf(Math.min(...distances));
  }

  #draw() {
    const [c, width] = [this.#chart, this.#width || 600];
    if (!c) return;
    const height = c.height ?? 210;
    const { x, y, xTicks, yTicks } = axes(c, width, height);
    const xText = c.xKind === "clock" ? clock : number;
    const yText = c.zoom ? score : number;
    const floor = height - margin.bottom;
    this.#places = c.x.map((at) => x(at + (c.step ?? 0) / 2));
    const i = this.#nearest();
    const rule = (/** @type {string} */ kind, /** @type {number} */ at) => h(`line.${kind}`, { x1: at, x2: at, y1: margin.top, y2: floor });

    render(this,
      h("ul.legend", {}, c.series.length > 1 && c.series.map((s) => h(`li.ink${s.ink}`, { class: s.style }, s.name))),
      h("svg", { viewBox: `0 0 ${width} ${height}`, height, "aria-hidden": "true" },
        h("text.label", { x: 0, y: 11 }, c.yLabel),
        h("text.label.middle", { x: (width + margin.left - margin.right) / 2, y: height - 4 }, c.xLabel),
        h("g", {}, yTicks.map((at) => [
          h("line.grid", { x1: margin.left, x2: width - margin.right, y1: y(at), y2: y(at) }),
          h("text.end", { x: margin.left - 8, y: y(at) + 4 }, tickText(at)),
        ])),
        h("g", {}, xTicks.map((at) => h("text.middle", { x: x(at), y: floor + 17 }, xText(at)))),
        h("g", {}, c.series.map((s) => draw(c, s, x, y))),
        c.now !== undefined && h("g", {}, rule("now", x(c.now)), h("text.middle", { x: x(c.now), y: margin.top - 4 }, "now")),
        i >= 0 && rule("cursor", this.#places[i])),
      h("div.tip", { "aria-live": "polite", hidden: i < 0 }, i >= 0 && [
        h("strong", {}, c.xKind === "clock" ? xText(c.x[i]) : `${c.xLabel}: ${xText(c.x[i])}`),
        c.series.map((s) => h(`div.ink${s.ink}`, {}, h("span", {}, s.name), h("b", {}, yText(s.y[i])))),
      ]));

    const tip = /** @type {HTMLElement} */ (this.lastChild);
    if (i >= 0) tip.style.left = `${this.#places[i] > width / 2 ? this.#places[i] - tip.offsetWidth - 12 : this.#places[i] + 12}px`;
  }
}

customElements.define("df-chart", LiveChart);
