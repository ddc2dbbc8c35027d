// Numbers and times as people read them. What is missing is a dash, never a zero.

/** @typedef {number | null | undefined} Value */

const none = "–";
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const integer = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

/** @param {Value} x @param {string} [unit] */
export const number = (x, unit = "") => (x == null ? none : (Math.abs(x) < 100 ? threeDigits : integer).format(x) + (unit && ` ${unit}`));

/** @param {Value} x @param {number} digits */
export const fixed = (x, digits) => x?.toFixed(digits) ?? none;

/** @param {number} n @param {string} thing */
export const count = (n, thing) => `${number(n)} ${thing}${n === 1 ? "" : "s"}`;

/** @param {Value} n */
export function bytes(n) {
  const power = Math.min(Math.floor(Math.log10(Math.max(n ?? 0, 1)) / 3), 4);
  return number(n && n / 1000 ** power, ["B", "kB", "MB", "GB", "TB"][power]);
}

/** unitFor returns the seconds in the unit that suits a span, and its names. @param {number} seconds @returns {[number, string, string]} */
export function unitFor(seconds) {
  if (seconds < 1) return [0.001, "ms", "milliseconds"];
  if (seconds <= 600) return [1, "s", "seconds"];
  return seconds <= 3 * 3600 ? [60, "min", "minutes"] : [3600, "h", "hours"];
}

/** @param {Value} seconds */
export function duration(seconds) {
  const [size, unit] = unitFor(seconds ?? 0);
  return number(seconds && seconds / size, unit);
}

const clockFormat = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const dayFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short", hourCycle: "h23" });

/** @param {number} unixSeconds */
export const clock = (unixSeconds) => clockFormat.format(unixSeconds * 1000);

/** time gives the date too, unless it is today. @param {string | undefined} timestamp */
export function time(timestamp) {
  if (!timestamp) return none;
  const at = new Date(timestamp);
  return (at.toDateString() === new Date().toDateString() ? clockFormat : dayFormat).format(at);
}

/** between returns the seconds from one timestamp to another, or to now. @param {string} from @param {string} [to] */
export const between = (from, to) => Math.max((to ? Date.parse(to) : Date.now()) - Date.parse(from), 0) / 1000;
