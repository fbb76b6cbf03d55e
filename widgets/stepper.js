import { button, element, fill, icon, prose } from "./dom.js";
/** @import { Moment } from "./types.js" */

const PLAY = "M4.5 2.5v11l9-5.5z";
const PAUSE = "M4 3h2.5v10H4zM9.5 3H12v10H9.5z";
const PACE = { forward: 700, backward: 1300, result: 0 };

/** The slider and buttons that go through the forward pass and then the backward pass. */
export class Stepper {
  step = 0;
  /** @type {Moment[]} */
  #moments = [];
  /** @type {number | undefined} */
  #timer;
  #changed;
  #slider = element("input", { type: "range", min: "0", "aria-label": "Step" });
  #caption = element("p", { class: "tk-caption" });
  #play = button(icon(PLAY), () => (this.#timer === undefined ? this.#start() : this.stop()), "Play");
  #forward = element("span", { class: "tk-phase" }, "forward");
  #backward = element("span", { class: "tk-phase" }, "backward");
  element = element(
    "div",
    { class: "tk-bar tk-stepper" },
    button(icon("M12 3v10L5.5 8zM3.5 3h1v10h-1z"), () => this.move(-1), "Previous step"),
    this.#play,
    button(icon("M4 3v10l6.5-5zM11.5 3h1v10h-1z"), () => this.move(1), "Next step"),
    element("div", { class: "tk-track" }, this.#forward, this.#slider, this.#backward),
    this.#caption,
  );

  /** @param {() => void} changed */
  constructor(changed) {
    this.#changed = changed;
    this.#slider.addEventListener("input", () => this.move(this.#slider.valueAsNumber - this.step));
  }

  get isAtEnd() {
    return this.step === this.#moments.length - 1;
  }

  /** @param {Moment[]} moments */
  show(moments) {
    this.stop();
    this.#moments = moments;
    this.#slider.max = String(moments.length - 1);
    const turn = moments.findIndex((moment) => moment.phase !== "forward") - 0.5;
    this.#slider.style.setProperty("--tk-turn", `${(100 * turn) / (moments.length - 1)}%`);
    this.#set(moments.length - 1);
  }

  /** @param {number} by */
  move(by) {
    this.stop();
    this.#set(this.step + by);
    this.#changed();
  }

  stop() {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#dress(PLAY, "Play");
  }

  #start() {
    const advance = () => {
      this.#set(this.isAtEnd ? 0 : this.step + 1);
      this.#changed();
      if (this.isAtEnd) this.stop();
      else this.#timer = setTimeout(advance, PACE[this.#moments[this.step].phase]);
    };
    this.#dress(PAUSE, "Pause");
    advance();
  }

  /**
   * @param {string} outline
   * @param {string} label
   */
  #dress(outline, label) {
    this.#play.querySelector("path")?.setAttribute("d", outline);
    this.#play.ariaLabel = this.#play.title = label;
  }

  /** @param {number} step */
  #set(step) {
    this.step = Math.min(Math.max(step, 0), this.#moments.length - 1);
    const moment = this.#moments[this.step];
    const count = element("span", { class: "tk-count" }, `step ${this.step + 1} of ${this.#moments.length}: `);
    fill(this.#caption, count, ...prose(moment.text));
    this.#slider.valueAsNumber = this.step;
    this.#slider.ariaValueText = this.#caption.textContent;
    this.#forward.classList.toggle("tk-now", moment.phase === "forward");
    this.#backward.classList.toggle("tk-now", moment.phase === "backward");
  }
}
