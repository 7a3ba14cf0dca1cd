// The only way in which pages are built. `h` describes an element, and `patch` changes the document
// as little as it takes to match. An element that stays is never made again, so it keeps its scroll
// position, its focus and its caret. A string is always a text node, never markup.

const SVG = "http://www.w3.org/2000/svg";
const PROPERTIES = new Set(["value", "checked", "plot"]);

class VirtualElement {
  constructor(tag, key, attributes, children) {
    Object.assign(this, { tag, key, attributes, children });
  }
}

/** For each node of ours, its key among its siblings and what it last matched. */
const drawn = new WeakMap();

/**
 * h("a.small.faint", { href, onclick, style: { width } }, ...children); the object is optional.
 * A `key` in it tells the items of a list apart. A child that is false or null is left out.
 */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".").filter(Boolean);
  const { key, ...attributes } = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) attributes.class = classes.join(" ");
  return new VirtualElement(tag, key, attributes, children);
}

/** The children by key. One that is left out keeps its place, so that its siblings keep theirs. */
function keyed(children, path = "", found = new Map()) {
  children.forEach((child, place) => {
    if (Array.isArray(child)) keyed(child, `${path}${place}.`, found);
    else if (child instanceof VirtualElement)
      found.set(`${path}${child.key === undefined ? place : `=${child.key}`} ${child.tag}`, child);
    else if (child || child === 0) found.set(`${path}${place}`, String(child));
  });
  return found;
}

function setAttributes(element, before, now) {
  for (const name of Object.keys({ ...before, ...now })) {
    const value = now[name];
    if (PROPERTIES.has(name) || name.startsWith("on")) {
      if (element[name] !== value) element[name] = value ?? null;
    } else if (name === "style") {
      for (const property of Object.keys({ ...before.style, ...value }))
        element.style.setProperty(property, value?.[property] ?? "");
    } else if (value !== before[name]) {
      if (value === false || value == null) element.removeAttribute(name);
      else element.setAttribute(name, value === true ? "" : value);
    }
  }
}

function create(parent, wanted) {
  if (typeof wanted === "string") return new Text();
  const namespace = wanted.tag === "svg" ? SVG : parent.namespaceURI;
  return document.createElementNS(namespace, wanted.tag);
}

function update(node, key, wanted) {
  const before = drawn.get(node)?.wanted;
  if (before === wanted) return;
  drawn.set(node, { key, wanted });
  if (typeof wanted === "string") return void (node.data = wanted);
  if (!wanted.tag.includes("-")) setChildren(node, wanted.children); // a custom one draws its own
  setAttributes(node, before?.attributes ?? {}, wanted.attributes); // a <select> needs its options
}

function setChildren(parent, children) {
  const [wanted, kept] = [keyed(children), new Map()];
  for (const node of [...parent.childNodes]) {
    const key = drawn.get(node)?.key;
    if (wanted.has(key)) kept.set(key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = kept.get(key) ?? create(parent, child);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    update(node, key, child);
  }
}

export function patch(parent, ...children) {
  const focused = document.activeElement;
  setChildren(parent, children);
  // An element loses the focus when it changes places with a sibling.
  if (document.activeElement === document.body) focused?.focus({ preventScroll: true });
}

/** Gives its last result again while its arguments stay the same. `patch` then skips it. */
export function memo(make) {
  let [last, result] = [null, null];
  return (...given) => {
    if (!last?.every((each, at) => Object.is(each, given[at])))
      [last, result] = [given, make(...given)];
    return result;
  };
}
