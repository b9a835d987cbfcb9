// <guardian-chart>: drawn with uPlot while it is in view, and kept current. A finger or the arrow keys scrub it.

import { readingPlot, spendPlot } from "./plots.js";

const FRESH_FOR = 30_000;
const inView = new Set();

const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    inView[isIntersecting ? "add" : "delete"](target);
    if (isIntersecting) target.refresh();
  }
}, { rootMargin: "200px" });
const sizer = new ResizeObserver((entries) => entries.forEach(({ target }) => target.fit()));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  document.querySelectorAll("guardian-chart").forEach((each) => each.fit());
});

customElements.define("guardian-chart", class extends HTMLElement {
  #plot = null;
  #drawnAt = 0;
  #picked = null; // the date under the cursor, which outlasts a refresh
  #box = Object.assign(document.createElement("div"), { className: "plot" });
  #caption = Object.assign(document.createElement("p"), { className: "caption muted" });

  constructor() {
    super();
    const point = ({ clientX, pointerType }) => {
      if (pointerType !== "mouse" && this.#plot) this.#moveTo(clientX - this.#plot.over.getBoundingClientRect().left);
    };
    this.addEventListener("pointerdown", point);
    this.addEventListener("pointermove", point);
    this.addEventListener("keydown", (event) => this.#step(event));
    this.addEventListener("focus", () => (this.#caption.ariaLive = "polite"));
    this.addEventListener("blur", () => (this.#caption.ariaLive = "off"));
  }

  connectedCallback() {
    watcher.observe(this);
    sizer.observe(this);
  }

  disconnectedCallback() {
    watcher.unobserve(this);
    sizer.unobserve(this);
    inView.delete(this);
    queueMicrotask(() => this.isConnected || this.#clear()); // it may only be moving
  }

  // At each update of the page, which may put another chart in this place.
  become(fresh) {
    if (fresh.dataset.url !== this.dataset.url || fresh.dataset.spend !== this.dataset.spend) {
      for (const { name, value } of fresh.attributes) this.setAttribute(name, value);
      this.#clear();
    }
    if (inView.has(this)) this.refresh();
  }

  async refresh() {
    if (Date.now() - this.#drawnAt < FRESH_FOR) return;
    this.#drawnAt = Date.now();
    const { url, spend } = this.dataset;
    const view = spend ? JSON.parse(spend) : await fetch(url).then((reply) => reply.json()).catch(() => null);
    if (url !== this.dataset.url || !this.isConnected) return;
    if (!this.#box.isConnected) this.append(this.#box, this.#caption);
    if (view) return this.#draw((spend ? spendPlot : readingPlot)(view));
    this.#drawnAt = 0;
    this.#caption.textContent = this.#plot ? "This chart is not live." : "The chart could not be loaded.";
  }

  fit() {
    this.#plot?.setSize({ width: this.#box.clientWidth, height: this.#box.clientHeight });
  }

  #clear() {
    this.#plot?.destroy();
    [this.#plot, this.#drawnAt, this.#picked, this.#caption.textContent] = [null, 0, null, ""];
  }

  #draw({ options, data, summary, describe }) {
    const picked = this.#picked;
    const tell = (plot) => {
      const isOver = plot.cursor.idx != null && plot.cursor.left >= 0;
      this.#picked = isOver ? plot.posToVal(plot.cursor.left, "x") : null;
      this.#caption.textContent = isOver ? describe(plot) : summary;
    };
    const ready = (plot) => picked !== null && this.#moveTo(plot.valToPos(picked, "x"));
    const size = { width: this.#box.clientWidth, height: this.#box.clientHeight };
    this.#plot?.destroy();
    this.#caption.textContent = summary;
    this.#plot = new uPlot({ ...size, ...options, hooks: { ...options.hooks, setCursor: [tell], ready: [ready] } }, data, this.#box);
  }

  #moveTo(left) {
    this.#plot.setCursor({ left: Math.min(Math.max(left, 0), this.#plot.over.clientWidth), top: 10 });
  }

  #step(event) {
    const by = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    const dates = this.#plot?.data[0];
    if (!by || !dates?.length) return;
    event.preventDefault();
    const from = this.#picked === null ? dates.length : this.#plot.cursor.idx;
    this.#moveTo(this.#plot.valToPos(dates[Math.min(Math.max(from + by, 0), dates.length - 1)], "x"));
  }
});
