import { element } from "./dom.js";
/** @import { Sheet } from "./types.js" */
/** @typedef {{mark: (keys: string[]) => void, visit: (key: string, around: string[]) => void}} Finder */

/** Finds nodes by name or op, inside closed groups too. Enter opens the way to each in turn. */
export class Search {
  #input = element("input", { type: "search", placeholder: "Find a node", "aria-label": "Find a node" });
  #tally = element("span", { class: "tk-tally", role: "status" });
  element = element("div", { class: "tk-search" }, this.#input, this.#tally);
  #finder;
  /** @type {Sheet | undefined} */
  #sheet;
  /** @type {string[]} */
  #matches = [];
  #place = -1;

  /** @param {Finder} finder */
  constructor(finder) {
    this.#finder = finder;
    this.#input.addEventListener("input", () => {
      this.#place = -1;
      this.#match();
    });
    this.#input.addEventListener("keydown", (event) => {
      const count = this.#matches.length;
      if (event.key !== "Enter" || !count) return;
      event.preventDefault();
      this.#place = (this.#place + 1) % count;
      this.#match();
      this.#finder.visit(this.#matches[this.#place], this.#around(this.#matches[this.#place]));
    });
  }

  /** @param {Sheet} sheet */
  show(sheet) {
    if (sheet.picture.call !== this.#sheet?.picture.call) this.#place = -1;
    this.#sheet = sheet;
    this.#match();
  }

  #match() {
    if (!this.#sheet) return;
    const { picture, outline } = this.#sheet;
    const sought = this.#input.value.trim().toLowerCase();
    const names = sought ? Object.entries(outline.names) : [];
    this.#matches = names.filter(([, name]) => name.toLowerCase().includes(sought)).map(([key]) => key);
    const count = this.#matches.length;
    const tally = this.#place < 0 || this.#place >= count ? `${count} found` : `${this.#place + 1} of ${count}`;
    this.#tally.textContent = sought && tally;
    const holders = this.#matches.flatMap((key) => [key, ...this.#around(key)].find((each) => each in picture.details) ?? []);
    this.#finder.mark([...new Set(holders)]);
  }

  /** @param {string} key */
  #around(key) {
    const parents = this.#sheet?.outline.parents ?? {};
    const groups = [];
    for (let group = parents[key]; group in parents; group = parents[group]) groups.push(group);
    return groups;
  }
}
