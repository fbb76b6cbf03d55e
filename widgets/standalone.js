import { Explorer } from "./explorer.js";
/** @import { Outline, Overview, Picture, Supplier } from "./types.js" */

/** @type {{overview: Overview, pictures: Picture[], outlines: Record<number, Outline>}} */
const stored = JSON.parse(document.getElementById("tapekit-data")?.textContent ?? "");

/** @param {Picture} picture */
const sheetOf = (picture) => ({ picture, outline: stored.outlines[picture.call] });

/**
 * A file cannot hold every combination of open groups, so the nearest in which `toggled` is as asked stands in.
 * @type {Supplier["sheet"]}
 */
async function nearestSheet(call, opened, toggled = "") {
  const wanted = new Set(opened);
  /** @param {Picture} picture */
  const distance = (picture) => wanted.size + picture.opened.reduce((sum, key) => sum + (wanted.has(key) ? -1 : 1), 0);
  const fitting = stored.pictures.filter(
    (picture) => picture.call === call && picture.opened.includes(toggled) === wanted.has(toggled),
  );
  if (opened) fitting.sort((one, other) => distance(one) - distance(other));
  if (!fitting.length) throw new Error("This file does not hold that picture. Open the recording in a notebook.");
  return sheetOf(fitting[0]);
}

const host = document.getElementById("tapekit");
if (host) new Explorer(host, { sheet: nearestSheet }, stored.overview, sheetOf(stored.pictures[0]));
