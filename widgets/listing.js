import { element, fill } from "./dom.js";
/** @import { Overview, Picture, Site } from "./types.js" */

/** How many lines are listed on each side of the current one. */
const REACH = 200;
const KEYWORDS = "and|as|class|def|elif|else|except|for|from|if|import|in|is|lambda|not|or|return|try|while|with";
const TOKENS = new RegExp(
  String.raw`(#.*)|("[^"]*"|'[^']*')|\b(${KEYWORDS}|None|True|False)\b|\b(\d[\d_.]*(?:e-?\d+)?)`,
  "g",
);
const TOKEN_CLASSES = ["tk-comment", "tk-string", "tk-keyword", "tk-number"];

/** The code, with the line of the selected node or the current step. */
export class Listing {
  #lines = element("div", { class: "tk-lines", tabindex: "0", role: "group" });
  #name = element("div", { class: "tk-file" });
  element = element("div", { class: "tk-listing" }, this.#name, this.#lines);
  /** @type {Overview | undefined} */
  #overview;
  /** @type {Site[]} */
  #blamed = [];
  /** @type {Map<string, Map<number, string[]>>} The nodes of each line of each file. */
  #nodes = new Map();
  /** @type {Site | undefined} */
  #site;
  #line = 0;
  /** The file of the call on view, which needs no heading. */
  #home = "";
  #select;
  #resizes = new ResizeObserver(() => this.#scroll());

  /** @param {(keys: string[], site: Site) => void} select */
  constructor(select) {
    this.#select = select;
    this.#resizes.observe(this.#lines);
    this.#lines.addEventListener("click", (event) => {
      const row = /** @type {Element} */ (event.target).closest("[data-line]");
      if (getSelection()?.isCollapsed !== false) this.#choose(Number(row?.getAttribute("data-line")));
    });
    this.#lines.addEventListener("keydown", (event) => {
      if (event.key !== "ArrowUp" && event.key !== "ArrowDown") return;
      const lines = [...(this.#nodes.get(this.#site?.[0] ?? "")?.keys() ?? [])].sort((a, b) => a - b);
      const up = event.key === "ArrowUp";
      const next = up ? lines.findLast((line) => line < this.#line) : lines.find((line) => line > this.#line);
      if (next === undefined) return;
      event.preventDefault();
      this.#choose(next);
    });
  }

  dispose() {
    this.#resizes.disconnect();
  }

  /**
   * @param {Overview} overview
   * @param {Picture} picture
   */
  show(overview, picture) {
    this.#overview = overview;
    const faults = overview.verdicts.filter(({ call, severity }) => call === picture.call && severity === "fault");
    this.#blamed = faults.flatMap(({ site }) => (site ? [site] : []));
    this.#nodes.clear();
    for (const [key, details] of Object.entries(picture.details)) {
      for (const [file, line] of details.lines ?? []) {
        const lines = this.#nodes.get(file) ?? new Map();
        this.#nodes.set(file, lines.set(line, [...(lines.get(line) ?? []), key]));
      }
    }
    this.#site = undefined;
    const files = Object.keys(overview.files);
    this.#home = picture.moments.at(-1)?.site?.[0] ?? (files.includes("cell") ? "cell" : (files[0] ?? ""));
  }

  /** @param {Site | undefined} site */
  point(site) {
    const files = this.#overview?.files ?? {};
    const file = site?.[0] ?? this.#site?.[0] ?? this.#home;
    this.#site = site ?? [file, 0, 0, null, null];
    this.#line = this.#site[1];
    const lines = Object.hasOwn(files, file) ? files[file].trimEnd().split("\n") : [];
    const first = Math.max(1, this.#line - REACH);
    const rows = lines.slice(first - 1, this.#line + REACH).map((text, at) => this.#row(file, first + at, text));
    fill(this.#lines, ...rows, !lines.join("") && element("p", { class: "tk-empty" }, "No source text was recorded."));
    this.#name.textContent = file !== this.#home ? (file.split(/[\\/]/).at(-1) ?? file) : "";
    this.#lines.ariaLabel = "Code. The up and down keys select the nodes of a line.";
    this.#scroll();
  }

  /** @param {number} line */
  #choose(line) {
    const file = this.#site?.[0] ?? "";
    const keys = this.#nodes.get(file)?.get(line);
    if (keys) this.#select(keys, [file, line, line, null, null]);
  }

  /** `scrollIntoView` would move the notebook as well. */
  #scroll() {
    const box = this.#lines;
    const row = box.querySelector(".tk-current");
    if (!(row instanceof HTMLElement)) return;
    const above = row.offsetTop - box.scrollTop;
    if (above < 0 || above > box.clientHeight - 2 * row.offsetHeight) box.scrollTop = row.offsetTop - box.clientHeight / 2;
  }

  /** @type {(file: string, line: number, text: string) => HTMLElement} */
  #row = (file, line, text) => {
    /** @param {Site | undefined} site */
    const covers = (site) => site?.[0] === file && site[1] <= line && line <= site[2];
    const changed = file === "cell" && Boolean(this.#overview?.changed_lines.includes(line));
    const blamed = this.#blamed.some((site) => site[0] === file && site[1] === line);
    const sign = blamed ? "✕" : changed ? "+" : "";
    const row = element(
      "div",
      { "data-line": String(line) },
      element("span", { class: "tk-gutter" }, String(line)),
      element("span", { class: "tk-margin", title: blamed ? "the cause" : changed ? "edited" : "" }, sign),
      element("span", {}, ...underlined(text, covers(this.#site) ? this.#site : undefined)),
    );
    row.classList.toggle("tk-current", covers(this.#site));
    row.classList.toggle("tk-blamed", blamed);
    row.classList.toggle("tk-changed", changed);
    row.classList.toggle("tk-linked", Boolean(this.#nodes.get(file)?.has(line)));
    return row;
  };
}

/**
 * @param {string} text
 * @param {Site | undefined} site Its columns count UTF-8 bytes.
 */
function underlined(text, site) {
  if (!site || site[1] !== site[2] || site[3] === null || site[4] === null) return coloured(text);
  const bytes = new TextEncoder().encode(text);
  const [start, end] = [site[3], site[4]].map((column) => new TextDecoder().decode(bytes.slice(0, column)).length);
  const span = element("span", { class: "tk-span" }, ...coloured(text.slice(start, end)));
  return [...coloured(text.slice(0, start)), span, ...coloured(text.slice(end))];
}

/** @param {string} text */
function coloured(text) {
  const stride = TOKEN_CLASSES.length + 1;
  return text.split(TOKENS).map((piece, at) => {
    return piece && at % stride ? element("span", { class: TOKEN_CLASSES[(at % stride) - 1] }, piece) : piece;
  });
}
