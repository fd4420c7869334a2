// Elements are made from nodes and never from markup, so users' text stays text.

const SVG_TAGS = new Set(["svg", "path", "rect", "title"]);
const clickHandlers = new WeakMap();

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

/** Makes an element from `tag.class.class`. Attributes and children that are null, undefined or false are left out. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  const { onclick, ...attributes } = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null && value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  clickHandlers.set(node, onclick);
  node.append(...present(children));
  return node;
}

/** Gives the element with this id these children, changing only what differs, so focus and selections survive. */
export function show(id, ...children) {
  patchChildren(document.getElementById(id), present(children));
}

function patchChildren(parent, wanted) {
  const existing = [...parent.childNodes];
  wanted.forEach((node, index) => (existing[index] ? patch(existing[index], node) : parent.append(node)));
  existing.slice(wanted.length).forEach((node) => node.remove());
}

function patch(node, wanted) {
  // With a key, a press that began on one row cannot end on another that has moved into its place.
  if (node.nodeName !== wanted.nodeName || node.dataset?.key !== wanted.dataset?.key) {
    node.replaceWith(wanted);
  } else if (node instanceof Text) {
    if (node.data !== wanted.data) node.data = wanted.data;
  } else {
    for (const name of node.getAttributeNames()) {
      if (name !== "open" && !wanted.hasAttribute(name)) node.removeAttribute(name);
    }
    for (const { name, value } of wanted.attributes) {
      if (node.getAttribute(name) !== value) node.setAttribute(name, value);
    }
    clickHandlers.set(node, clickHandlers.get(wanted));
    patchChildren(node, [...wanted.childNodes]);
  }
}

document.addEventListener("click", (event) => clickHandlers.get(event.target.closest("button"))?.());

/** A coloured label. The tone is good, busy, warn, bad or quiet. */
export const pill = (tone, text) => el(`span.pill.${tone}`, text);
