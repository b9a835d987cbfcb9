// <guardian-days>: the strip of 90 days. A finger, a mouse or the arrow keys pick one, and its caption tells of it.

customElements.define("guardian-days", class extends HTMLElement {
  #picked = null;

  constructor() {
    super();
    const point = ({ clientX }) => {
      const { left, width } = this.getBoundingClientRect();
      this.#pick(Math.floor(((clientX - left) / width) * this.children.length));
    };
    this.addEventListener("pointerdown", point);
    this.addEventListener("pointermove", point);
    this.addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && this.#pick(null));
    this.addEventListener("blur", () => this.#pick(null));
    this.addEventListener("keydown", (event) => {
      const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!by) return;
      event.preventDefault();
      this.#pick(this.#picked === null ? Infinity : this.#picked + by);
    });
  }

  #pick(n) {
    this.#picked = n === null ? null : Math.min(Math.max(n, 0), this.children.length - 1);
    this.parentElement.querySelector("output").textContent = this.children[this.#picked]?.title ?? "";
  }
});
