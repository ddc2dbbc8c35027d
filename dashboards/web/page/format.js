// Numbers and times as people read them. What is missing is a dash, never a zero.

/** @typedef {number | null | undefined} Value */

const none = "–";
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const integer = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

/** scientific writes a number that has too many digits to read, as in 7e29. @param {number} x */
export const scientific = (x) => x.toExponential(2).replace(/\.?0*e\+?/, "e");

/** @param {Value} x @param {string} [unit] */
export function number(x, unit = "") {
  if (x == null) return none;
  const size = Math.abs(x);
  return (size >= 1e15 ? scientific(x) : (size < 100 ? threeDigits : integer).format(x)) + (unit && ` ${unit}`);
}

/** score writes one of a model's metrics. @param {Value} x */
export function score(x) {
  if (x == null) return none;
  const size = Math.abs(x);
  return size >= 1e6 || (size > 0 && size < 1e-3) ? scientific(x) : x.toFixed(size < 100 ? 4 : 1);
}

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

/** between returns the seconds from one timestamp to another. @param {string} from @param {string} to */
export const between = (from, to) => Math.max(Date.parse(to) - Date.parse(from), 0) / 1000;

const wordList = new Intl.ListFormat("en-GB");

/** series joins words, as in "a, b and c". @param {string[]} words */
export const series = (words) => wordList.format(words);

/** sentence gives the server's words a capital and a full stop. @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");
