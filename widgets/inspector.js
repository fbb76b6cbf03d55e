import { element, fill, prose } from "./dom.js";
/** @import { Fact } from "./types.js" */

const HEATMAP_WIDTH = 112;
const HEATMAP_HEIGHT = 64;

/** Facts about the selected node, or about the current backward step. */
export class Inspector {
  element = element("div", { class: "tk-inspector", tabindex: "0", role: "group", "aria-label": "Details" });

  /**
   * @param {string} title
   * @param {Fact[]} facts
   * @param {HTMLElement} [action]
   */
  show(title, facts, action) {
    const rows = facts.flatMap(({ label, text, table, heatmap }) => [
      element("dt", {}, ...prose(label)),
      element("dd", {}, heatmap && heatmapOf(heatmap), ...prose(text), table && numberTable(table)),
    ]);
    const heading = element("div", { class: "tk-subject" }, element("b", {}, title), action);
    fill(this.element, heading, rows.length > 0 && element("dl", {}, ...rows));
  }
}

/** @param {string[][]} rows */
function numberTable(rows) {
  const table = element("div", { class: "tk-numbers" }, ...rows.flat().map((cell) => element("span", {}, cell)));
  table.style.gridTemplateColumns = `repeat(${rows[0].length}, max-content)`;
  return table;
}

/** @param {(number | null)[][]} rows Blue is above zero, orange below, and a cross is not finite. */
function heatmapOf(rows) {
  const cells = rows.flat();
  const peak = Math.max(...cells.map((cell) => Math.abs(cell ?? 0))) || 1;
  const side = Math.max(4, Math.floor(Math.min(14, HEATMAP_WIDTH / rows[0].length, HEATMAP_HEIGHT / rows.length)));
  const map = element("div", { class: "tk-heatmap", role: "img", "aria-label": "A heatmap of the tensor" });
  map.style.gridTemplate = `repeat(${rows.length}, ${side}px) / repeat(${rows[0].length}, ${side}px)`;
  for (const cell of cells) {
    const square = map.appendChild(element("span", { title: cell === null ? "not finite" : String(cell) }));
    const strength = Math.round((100 * Math.abs(cell ?? 0)) / peak);
    if (cell === null) square.className = "tk-not-finite";
    else square.style.background = `color-mix(in srgb, var(--tk-${cell < 0 ? "below" : "held"}) ${strength}%, transparent)`;
  }
  return map;
}
