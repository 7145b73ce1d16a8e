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

const FOCUSABLE = "a, button, input, summary";
const drawn = new WeakMap();

/**
 * Make a container's children show `items`. Only those whose `state` has changed are drawn again,
 * so a refresh disturbs neither the focus nor a selection.
 */
export function reconcile(container, items, { key, state = (item) => item, draw }) {
  const before = drawn.get(container) ?? new Map();
  const after = new Map();
  const focused = document.activeElement;
  let refocus = container.contains(focused) ? focused : null;
  for (const item of items) {
    const old = before.get(key(item));
    const now = JSON.stringify(state(item));
    const element = old?.state === now ? old.element : draw(item);
    if (old && old.element !== element && old.element.contains(focused)) {
      const place = [old.element, ...old.element.querySelectorAll(FOCUSABLE)].indexOf(focused);
      refocus = [element, ...element.querySelectorAll(FOCUSABLE)][place];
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
  if (refocus !== document.activeElement) refocus?.focus({ preventScroll: true });
}

/** `reconcile` for a container that shows one thing. */
export const redraw = (container, state, draw) =>
  reconcile(container, [state], { key: () => 0, draw });
