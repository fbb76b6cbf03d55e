import { Explorer } from "./explorer.js";
/** @import { Overview, Sheet, Supplier } from "./types.js" */

/**
 * The part of anywidget's model that is used here.
 * @typedef {object} Model
 * @property {(name: "content") => string} get
 * @property {(event: string, listener: (message: any) => void) => void} on
 * @property {(event: string, listener: (message: any) => void) => void} off
 * @property {(message: object) => void} send
 */

/** @param {{model: Model, el: HTMLElement}} context */
function render({ model, el }) {
  /** @type {Map<string, {resolve: (text: string) => void, reject: (error: Error) => void}>} */
  const waiting = new Map();
  /** @type {Explorer | undefined} */
  let explorer;
  let edition = 0;

  /** @type {(want: string, call: number, opened: string[] | null) => Promise<string>} */
  const ask = (want, call, opened) =>
    new Promise((resolve, reject) => {
      // Every view of the widget hears every answer.
      const id = Math.random().toString(36).slice(2);
      waiting.set(id, { resolve, reject });
      model.send({ id, edition, want, call, opened });
    });
  /** @param {{id: string, text?: string, error?: string}} answer */
  const hear = ({ id, text, error }) => {
    if (text === undefined) waiting.get(id)?.reject(new Error(error));
    else waiting.get(id)?.resolve(text);
    waiting.delete(id);
  };
  /** @type {Supplier} */
  const supplier = {
    sheet: async (call, opened) => JSON.parse(await ask("sheet", call, opened)),
    file: (kind, picture) => ask(kind, picture.call, picture.opened),
  };
  const update = () => {
    /** @type {{edition: number, overview: Overview, sheet: Sheet} | null} */
    const content = JSON.parse(model.get("content"));
    if (!content) return;
    edition = content.edition;
    if (explorer) explorer.show(content.overview, content.sheet);
    else explorer = new Explorer(el, supplier, content.overview, content.sheet);
  };

  model.on("msg:custom", hear);
  model.on("change:content", update);
  update();
  return () => {
    model.off("msg:custom", hear);
    model.off("change:content", update);
    explorer?.dispose();
  };
}

export default { render };
