/** The playground's code editor: a text area with line numbers, Run and Copy. */

/**
 * @typedef {object} EditorModel
 * @property {(name: string) => any} get
 * @property {(event: string, callback: () => void) => void} on
 * @property {(event: string, callback: () => void) => void} off
 * @property {(message: object) => void} send
 */

const INDENT = "    ";

/**
 * @param {string} tag
 * @param {string} className
 * @param {string} [text]
 */
function part(tag, className, text = "") {
  const element = document.createElement(tag);
  element.className = className;
  element.textContent = text;
  return element;
}

/**
 * Types over the selection. Only the old command keeps the browser's undo history.
 * @param {HTMLTextAreaElement} area
 * @param {string} text
 */
function type(area, text) {
  if (!text && area.selectionStart === area.selectionEnd) return;
  if (!document.execCommand(text ? "insertText" : "delete", false, text)) {
    area.setRangeText(text, area.selectionStart, area.selectionEnd, "end");
  }
}

/** @param {HTMLTextAreaElement} area */
function lineStart(area) {
  return area.value.slice(0, area.selectionStart).lastIndexOf("\n") + 1;
}

/**
 * Indents or outdents every line that the selection touches.
 * @param {HTMLTextAreaElement} area
 * @param {boolean} outward
 */
function shift(area, outward) {
  const start = lineStart(area);
  const collapsed = area.selectionStart === area.selectionEnd;
  const next = area.value.indexOf("\n", collapsed ? area.selectionEnd : area.selectionEnd - 1);
  const end = next < 0 ? area.value.length : next;
  const lines = area.value.slice(start, end).split("\n");
  const text = lines.map((line) => (outward ? line.replace(/^(\t| {1,4})/, "") : INDENT + line)).join("\n");
  area.setSelectionRange(start, end);
  type(area, text);
  if (!collapsed) area.setSelectionRange(start, start + text.length);
}

/** @param {HTMLTextAreaElement} area */
function breakLine(area) {
  const line = area.value.slice(lineStart(area), area.selectionStart);
  const margin = line.slice(0, line.length - line.trimStart().length);
  type(area, `\n${margin}${line.trimEnd().endsWith(":") ? INDENT : ""}`);
}

/**
 * A hub served over plain HTTP has no `navigator.clipboard`.
 * @param {HTMLTextAreaElement} area
 */
async function copyAll(area) {
  try {
    await navigator.clipboard.writeText(area.value);
    return true;
  } catch {
    area.select();
    return document.execCommand("copy");
  }
}

/** @param {{model: EditorModel, el: HTMLElement}} context */
function render({ model, el }) {
  const numbers = part("div", "tapekit-numbers");
  numbers.ariaHidden = "true";
  const area = document.createElement("textarea");
  Object.assign(area, { spellcheck: false, wrap: "off", ariaLabel: "Code" });
  const run = part("button", "jupyter-button tapekit-run", "Run");
  const copy = part("button", "jupyter-button", "Copy");
  const hint = part("span", "", "Shift+Enter runs. Tab indents; Esc leaves. Your cell is not changed.");
  const sheet = part("div", "tapekit-sheet");
  const footer = part("div", "tapekit-footer");
  sheet.append(numbers, area);
  footer.append(hint, copy, run);
  el.classList.add("tapekit-editor");
  // Otherwise JupyterLab takes Shift+Enter and runs the whole cell.
  area.dataset.lmSuppressShortcuts = "true";
  el.append(sheet, footer);

  const fit = () => {
    const lines = area.value.split("\n");
    area.rows = lines.length;
    numbers.textContent = lines.map((_, index) => index + model.get("first_line")).join("\n");
    copy.textContent = "Copy";
  };
  const load = () => {
    if (area.value.trimEnd() !== model.get("code")) area.value = model.get("code");
    fit();
  };
  const reveal = () => {
    el.hidden = !model.get("visible");
    if (!el.hidden) area.focus({ preventScroll: true });
  };
  const submit = () => model.send({ run: area.value });

  area.addEventListener("input", fit);
  area.addEventListener("keydown", (event) => {
    if (event.isComposing) return;
    if (event.key === "Enter" && (event.shiftKey || event.ctrlKey || event.metaKey)) submit();
    else if (event.key === "Enter") breakLine(area);
    else if (event.key === "Tab") shift(area, event.shiftKey);
    else if (event.key === "Escape") copy.focus();
    else return;
    event.preventDefault();
    event.stopPropagation();
  });
  run.addEventListener("click", submit);
  copy.addEventListener("click", async () => {
    copy.textContent = (await copyAll(area)) ? "Copied" : "Press Ctrl+C";
  });

  const listeners = Object.entries({ "change:code": load, "msg:custom": load, "change:visible": reveal });
  for (const [event, listener] of listeners) model.on(event, listener);
  load();
  el.hidden = !model.get("visible");
  return () => listeners.forEach(([event, listener]) => model.off(event, listener));
}

export default { render };
