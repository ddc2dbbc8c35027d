// Views describe the page as plain objects, and render changes only what differs, so that focus, selection
// and scrolling survive each refresh. Text only ever becomes text nodes and attributes.

/**
 * @typedef {Record<string, any>} Props Attributes; but value, checked, data and on… are set as properties.
 * @typedef {{tag: string, props: Props, children: (Spec | string)[]}} Spec
 * @typedef {Spec | string | number | false | null | undefined} Leaf
 * @typedef {Leaf | (Leaf | Leaf[])[]} Child
 */

/**
 * h describes an element. The tag may have classes, as in "p.note".
 * @param {string} name @param {Props} [props] @param {...Child} children @returns {Spec}
 */
export function h(name, props = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  return { tag, props: { ...props, class: [...classes, props.class].filter(Boolean).join(" ") || null }, children: flatten(children) };
}

/** What is left out keeps its place as empty text, so that its neighbours keep theirs. @param {Child[]} children */
const flatten = (children) => children.flat(2).map((c) => (c && typeof c === "object" ? c : c === 0 || c ? String(c) : ""));

/** withValue makes a handler that is given what its field holds. @param {(value: string) => unknown} take */
export const withValue = (take) => (/** @type {{target: {value: string}}} */ e) => void take(e.target.value);

/** @type {WeakMap<Node, Props>} */
const applied = new WeakMap();

/** render makes an element's children match a description. @param {Element} parent @param {...Child} children */
export function render(parent, ...children) {
  const specs = flatten(children);
  specs.forEach((spec, i) => {
    const old = parent.childNodes[i];
    const node = old && fits(old, spec) ? old : create(parent, spec);
    if (typeof spec !== "string") update(/** @type {Element} */ (node), spec);
    else if (node.nodeValue !== spec) node.nodeValue = spec;
    if (!old) parent.append(node);
    else if (node !== old) old.replaceWith(node);
  });
  while (parent.childNodes.length > specs.length) parent.lastChild?.remove();
}

/** @param {Node} node @param {Spec | string} spec */
function fits(node, spec) {
  if (typeof spec === "string") return node instanceof Text;
  return node instanceof Element && node.localName === spec.tag && applied.get(node)?.key === spec.props.key;
}

/** @param {Element} parent @param {Spec | string} spec */
function create(parent, spec) {
  if (typeof spec === "string") return new Text();
  const drawing = spec.tag === "svg" || parent instanceof SVGElement;
  return drawing ? document.createElementNS("http://www.w3.org/2000/svg", spec.tag) : document.createElement(spec.tag);
}

/** @param {Element & Props} element @param {Spec} spec */
function update(element, { tag, props, children }) {
  const before = applied.get(element) ?? {};
  applied.set(element, props);
  if (!tag.includes("-")) render(element, children); // a custom element draws itself
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (/^(value|checked|data|on.*)$/.test(name)) {
      if (element[name] !== value) element[name] = value ?? (name === "value" ? "" : null);
    } else if (value === before[name] || name === "key") continue;
    else if (value === false || value == null) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
}
