// Builds elements. Strings only ever become text nodes, so nothing that a client named or sent can become markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return show(element, ...children);
}

export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export function show(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

// For what is drawn again and again: keeps the elements, and the user's selection, if nothing has changed, and
// otherwise keeps the keyboard's place.
export function update(element, ...children) {
  // A click is lost if its target is replaced between press and release.
  if (element.matches(":active")) return;
  const fresh = show(element.cloneNode(), ...children);
  if (fresh.isEqualNode(element)) return;
  const controls = () => [...element.querySelectorAll("a, button, input")];
  const place = controls().indexOf(document.activeElement);
  element.replaceChildren(...fresh.childNodes);
  controls()[place]?.focus({ preventScroll: true });
}
