import { button, element } from "./dom.js";
/** @import { Picture, Supplier } from "./types.js" */

/** Browsers refuse larger canvases. */
const LONGEST_SIDE = 8000;

/**
 * @param {Supplier} supplier
 * @param {() => Picture} current
 * @param {(work: Promise<void>) => void} attend Reports the wait, and any failure.
 */
export function exportMenu(supplier, current, attend) {
  /** @type {[label: string, name: string, make: (picture: Picture) => Promise<BlobPart>][]} */
  const formats = [
    ["SVG", "tape.svg", async (picture) => picture.svg],
    ["PNG", "tape.png", (picture) => rasterised(picture.svg)],
    ["DOT", "tape.dot", async (picture) => picture.dot],
  ];
  const file = supplier.file;
  if (file) {
    formats.push(["HTML explorer", "tape.html", (picture) => file("html", picture)]);
    formats.push(["Recording (JSON)", "tape.json", (picture) => file("json", picture)]);
  }
  const summary = element("summary", {}, "Export");
  const close = () => {
    menu.open = false;
    summary.focus();
  };
  const choices = formats.map(([label, name, make]) =>
    button(label, () => {
      close();
      attend(make(current()).then((content) => download(name, content)));
    }),
  );
  const menu = element("details", { class: "tk-export" }, summary, element("div", {}, ...choices));
  menu.addEventListener("keydown", (event) => event.key === "Escape" && close());
  menu.addEventListener("focusout", ({ relatedTarget }) => {
    if (relatedTarget instanceof Node && !menu.contains(relatedTarget)) menu.open = false;
  });
  return menu;
}

/**
 * @param {string} name
 * @param {BlobPart} content
 */
function download(name, content) {
  const address = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  element("a", { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}

/**
 * @param {string} svg
 * @returns {Promise<Blob>}
 */
async function rasterised(svg) {
  const image = new Image();
  image.src = `data:image/svg+xml;charset=utf-8,${encodeURIComponent(svg)}`;
  await image.decode();
  const scale = Math.min(2, LONGEST_SIDE / Math.max(image.width, image.height));
  const sheet = new OffscreenCanvas(Math.ceil(image.width * scale), Math.ceil(image.height * scale));
  sheet.getContext("2d")?.drawImage(image, 0, 0, sheet.width, sheet.height);
  return sheet.convertToBlob({ type: "image/png" });
}
