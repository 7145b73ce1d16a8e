// Making elements. A child that is not an element becomes text; nothing here reads markup.

const SVG_TAGS = new Set(["svg", "path", "rect", "title", "g"]);

/** `h("p.note", {onclick}, "text", child)`. Children and attributes that are false are left out. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (isPresent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((c) => isPresent(c) && c !== ""));
  return element;
}

const isPresent = (value) => value !== false && value !== null && value !== undefined;

let ids = 0;
export const newId = () => `id${++ids}`;

const drawn = new WeakMap();

/**
 * Make a container's children show `items`. Only those whose `state` has changed are drawn again,
 * so a refresh disturbs neither the focus nor a selection. Behind a dialog nothing is, since that
 * would take away the button that the dialog gives the focus back to.
 */
export function reconcile(container, items, { key, state = (item) => item, draw }) {
  if (drawn.has(container) && document.querySelector("dialog[open]")) return;
  const before = drawn.get(container) ?? new Map();
  const after = new Map();
  const focused = document.activeElement;
  let refocus = container.contains(focused) ? focused : null;
  for (const item of items) {
    const old = before.get(key(item));
    const now = JSON.stringify(state(item));
    const element = old?.state === now ? old.element : draw(item);
    if (old && old.element !== element) {
      if (old.element.open) element.open = true;
      if (old.element.contains(focused)) refocus = successor(focused, element);
    }
    after.set(key(item), { element, state: now });
  }
  const wanted = new Set([...after.values()].map(({ element }) => element));
  for (const child of [...container.children]) if (!wanted.has(child)) child.remove();
  let next = container.firstElementChild;
  for (const element of wanted) {
    if (element === next) next = next.nextElementSibling;
    else container.insertBefore(element, next);
  }
  drawn.set(container, after);
  if (!refocus || refocus === document.activeElement) return;
  if (!refocus.isConnected) refocus = container;
  if (refocus.tabIndex < 0) refocus.tabIndex = -1;
  refocus.focus({ preventScroll: true });
}

/** The same control in an item that was drawn again, or else the item: never a neighbour. */
function successor(control, item) {
  const nameOf = (each) => each.ariaLabel ?? (each.matches("button") ? each.textContent : "");
  const alike = [...item.querySelectorAll(control.tagName)];
  return alike.find((each) => nameOf(each) === nameOf(control)) ?? item;
}

/** `reconcile` for a container that shows one thing. */
export const redraw = (container, state, draw) =>
  reconcile(container, [state], { key: () => 0, draw });
