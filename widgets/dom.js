/** @typedef {Node | string | false | null | undefined} Child */

/**
 * Strings become text nodes, so nothing from a recording is ever read as markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} [attributes]
 * @param {...Child} children
 */
export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  fill(made, ...children);
  return made;
}

/**
 * @param {Element} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) => child || []));
}

/**
 * @param {Child} face
 * @param {() => void} press
 * @param {string} [label] For a button whose face is not words.
 */
export function button(face, press, label) {
  const made = element("button", { type: "button", ...(label && { "aria-label": label, title: label }) }, face);
  made.addEventListener("click", press);
  return made;
}

/** @param {string} outline A path on a 16 by 16 grid. Symbols from a font would turn into emoji on some systems. */
export function icon(outline) {
  const namespace = "http://www.w3.org/2000/svg";
  const drawing = document.createElementNS(namespace, "svg");
  drawing.setAttribute("viewBox", "0 0 16 16");
  drawing.setAttribute("aria-hidden", "true");
  drawing.appendChild(document.createElementNS(namespace, "path")).setAttribute("d", outline);
  return drawing;
}

/** @param {string} text In which backticks mark code. */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((piece, place) => (place % 2 ? element("code", {}, piece) : piece));
}
