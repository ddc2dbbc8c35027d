// A form edits settings in place. Each field is named by its path in them, which is also how the server
// says where a fault lies, so the fault can be shown under its field.

import { h, withValue } from "./dom.js";
import { button, repeatable } from "./parts.js";

/** @typedef {import("./dom.js").Child} Child @typedef {import("./dom.js").Props} Props */

/** @param {string} path Such as curves[0].f */
const keys = (path) => path.split(/[.[\]]+/).filter(Boolean);

/** items tidies a list that was typed with commas. @param {unknown[] | undefined} list */
export const items = (list) => list?.map((item) => String(item).trim()).filter(Boolean);

/** tidy takes off the spaces around what was typed, and the commas that group a number's digits. @param {string} typed */
const tidy = (typed) => typed.trim().replace(/^[1-9]\d{0,2}(,\d{3})+(\.\d+)?$/, (number) => number.replaceAll(",", ""));

/** tidyList cuts at commas, but not at one before a zero, as in 1,000: no item begins so. @param {string} typed */
const tidyList = (typed) => (typed.trim() ? typed.replace(/(?<=\d),(?=0\d\d\b)/g, "").split(",").map((item) => item.trim()) : "");

export class Form {
  /** @type {Fault | undefined} */ fault;
  /** @type {string[]} The fields, as last drawn. */ #paths = [];
  /** @type {Map<string, string>} What was typed into each field. The values have it tidied. */ #typed = new Map();

  /** @param {Settings} values @param {() => void} changed */
  constructor(values, changed) {
    this.values = values;
    this.changed = changed;
  }

  /** @param {string} path @returns {any} */
  get(path) {
    return keys(path).reduce((value, key) => value?.[key], this.values);
  }

  /** A blank value leaves its key out. @param {string} path @param {unknown} value */
  set(path, value) {
    const parts = keys(path);
    const last = /** @type {string} */ (parts.pop());
    const parent = parts.reduce((outer, key, i) => (outer[key] ??= /^\d+$/.test(parts[i + 1] ?? last) ? [] : {}), this.values);
    parent[last] = value === "" && !Array.isArray(parent) ? undefined : value;
    this.changed();
  }

  /** The field that the fault belongs to: the one at its path, or else the first within or around it. */
  get faulty() {
    const at = this.fault?.at;
    const within = (/** @type {string} */ inner, /** @type {string} */ outer) => inner.startsWith(`${outer}.`) || inner.startsWith(`${outer}[`);
    return at && (this.#paths.find((path) => path === at) ?? this.#paths.find((path) => within(path, at) || within(at, path)));
  }

  /** A fault that is in no field may be in a key that the fields do not show. Its remedy is to take that key out. */
  get remedy() {
    const at = this.fault?.at;
    return !!at && !this.faulty && this.get(at) !== undefined && button(`Remove ${at}`, () => this.set(at, ""));
  }

  /** draw calls fields twice, since the first time tells which fields there are. @param {() => Child} fields @returns {Child} */
  draw(fields) {
    this.#paths = [];
    fields();
    return fields();
  }

  /** @param {string} path @param {string} label @param {(props: Props) => Child} control @param {string} [kind] */
  #field(path, label, control, kind) {
    this.#paths.push(path);
    const faulty = this.faulty === path;
    // A field is one element, so that the others keep their places, and the focus, when it comes or goes.
    return h("div.unboxed", { key: path },
      h("label.field", { class: kind }, h("span", {}, label),
        control({ name: path, "aria-invalid": faulty && "true", "aria-describedby": faulty && "fault" })),
      faulty && faultText(this.fault?.cause ?? this.fault?.error ?? ""));
  }

  /** A list is typed with commas. @param {string} path @param {string} label @param {Props & {kind?: string, list?: boolean}} [more] */
  text(path, label, { kind, list, ...props } = {}) {
    const read = list ? tidyList : tidy;
    const oninput = withValue((typed) => {
      this.#typed.set(path, typed);
      this.set(path, read(typed));
    });
    const [held, typed] = [this.get(path) ?? "", this.#typed.get(path) ?? ""];
    const value = String(read(typed)) === String(held) ? typed : [held].flat().join(", ");
    return this.#field(path, label, (common) => h("input", { ...common, value, oninput, spellcheck: "false", autocomplete: "off", ...props }), kind);
  }

  /** @param {string} path @param {string} label @param {Record<string, string>} choices By value; the first is the default. @param {string} [kind] */
  choice(path, label, choices, kind) {
    return this.#field(path, label, (common) => select(choices, this.get(path)?.toLowerCase(), (value) => this.set(path, value), common), kind);
  }

  /** flag sets a word, or leaves it out. @param {string} path @param {string} word @param {string} label */
  flag(path, word, label) {
    const checked = String(this.get(path)).toLowerCase() === word;
    return h("label.flag", {}, h("input", { type: "checkbox", name: path, checked, onchange: () => this.set(path, checked ? "" : word) }), label);
  }

  /** rows edits a list. @param {string} path @param {string} thing @param {(path: string) => Child[]} row @param {() => Settings} make */
  rows(path, thing, row, make) {
    const all = /** @type {Settings[]} */ (this.get(path));
    return [
      h("div.unboxed", {}, all.map((_, i) => h("div.fields.row", { role: "group", "aria-label": `${thing} ${i + 1}` }, ...row(`${path}[${i}]`),
        all.length > 1 && button("×", () => this.set(path, all.toSpliced(i, 1)), { class: "remove", "aria-label": `Remove ${thing} ${i + 1}` })))),
      button(`Add a ${thing}`, () => this.set(path, [...all, make()]), { ...repeatable, class: "quiet" }),
    ];
  }
}

/** @param {Record<string, string>} choices @param {string | undefined} chosen @param {(value: string) => void} choose @param {Props} [props] */
export const select = (choices, chosen, choose, props) =>
  h("select", { ...props, value: chosen && chosen in choices ? chosen : Object.keys(choices)[0], onchange: withValue(choose) },
    Object.entries(choices).map(([value, label]) => h("option", { value }, label)));

/** faultText keeps in line the caret that the server may put under an expression. @param {string} text */
export function faultText(text) {
  const [cause, ...pointer] = text.split("\n");
  return h("div.fault", { id: "fault", role: "alert", tabindex: -1 }, cause,
    pointer.length > 0 && h("pre", {}, pointer.map((line) => line.replace(/^ {4}/, "")).join("\n")));
}

/** showFault takes the user to the fault, which may be out of sight. */
export const showFault = () => /** @type {HTMLElement | null} */ (document.querySelector("[aria-invalid], #fault"))?.focus();

/** @param {string} label @param {string} value @param {(text: string) => void} change @param {Props} [props] */
export const textarea = (label, value, change, props) =>
  h("textarea", { "aria-label": label, value, rows: 20, wrap: "off", spellcheck: "false", oninput: withValue(change), ...props });

/** placed words a fault that has no field. @param {Fault} fault @param {boolean} hasLines The user sees the text that it is in. */
export const placed = ({ error, at, line, cause }, hasLines) =>
  [hasLines && line && `Line ${line}`, at, cause ?? error].filter(Boolean).join(": ");
