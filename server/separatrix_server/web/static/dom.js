// The only way in which pages are built. A string is always a text node, never markup.

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function build(namespace, selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS(namespace, tag);
  element.classList.add(...classes.filter(Boolean));
  const { style = {}, ...attributes } = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

/** h("a.small.faint", { href, onclick, style: { width } }, ...children); the object is optional. */
export const h = build.bind(null, "http://www.w3.org/1999/xhtml");

export const svg = build.bind(null, "http://www.w3.org/2000/svg");

const identity = (control) =>
  control.getAttribute("href") ?? control.ariaLabel ?? control.textContent;

/** Replaces an element's children. The keyboard's focus stays on the control that had it. */
export function fill(parent, ...children) {
  const focused = document.activeElement;
  const hadFocus = parent.contains(focused);
  parent.replaceChildren(...present(children));
  if (hadFocus) {
    const controls = [...parent.querySelectorAll(focused.tagName)];
    controls
      .find((control) => identity(control) === identity(focused))
      ?.focus({ preventScroll: true });
  }
}
