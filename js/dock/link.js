// Runs the kernel's widget in the panel, straight from the messages of its comm.
//
// The notebook's widget manager would give up for good on a widget that takes 2 s to load, and serves only the first
// notebook of a kernel. The widget's code still comes from the kernel, so the two always match.

/** @typedef {{ method?: string, state?: Record<string, unknown>, content?: unknown }} CommData */

export class Link {
  node = Object.assign(document.createElement("div"), { className: "pickle-magic-view" });
  /** Whether the widget is drawn. */
  ready = false;
  /** @type {Record<string, unknown>} */
  #state = {};
  /** @type {[event: string, listener: (content?: unknown) => void][]} */
  #listeners = [];
  /** What arrived while the widget's code was loading. @type {unknown[]} */
  #early = [];
  /** @type {(() => void)[]} */
  #cleanups = [];
  #closed = false;
  #post;
  #loaded;

  /**
   * @param {string} id of the comm
   * @param {(data: CommData) => void} post
   * @param {(problem: string) => void} loaded
   */
  constructor(id, post, loaded) {
    this.id = id;
    this.#post = post;
    this.#loaded = loaded;
  }

  // These three are as much of anywidget's model as the widget uses.

  /** @param {string} name */
  get(name) {
    return this.#state[name];
  }

  /**
   * @param {string} event
   * @param {(content?: unknown) => void} listener
   */
  on(event, listener) {
    this.#listeners.push([event, listener]);
  }

  /** @param {unknown} content */
  send(content) {
    this.#post({ method: "custom", content });
  }

  /** @param {CommData} data from the kernel */
  receive({ method, state, content }) {
    if (method === "custom") {
      if (this.ready) this.#emit("msg:custom", content);
      else this.#early.push(content);
    } else if (state) {
      const isFirst = !this.#state._esm && state._esm;
      Object.assign(this.#state, state);
      for (const name of Object.keys(state)) this.#emit(`change:${name}`);
      if (isFirst) this.#load().catch((error) => this.#loaded(`The sidebar could not be drawn: ${error}`));
    }
  }

  close() {
    this.#closed = true;
    for (const cleanup of this.#cleanups) cleanup();
    this.node.remove();
  }

  async #load() {
    const url = URL.createObjectURL(new Blob([String(this.#state._esm)], { type: "text/javascript" }));
    const module = await import(url).finally(() => URL.revokeObjectURL(url));
    if (this.#closed) return;
    this.node.append(Object.assign(document.createElement("style"), { textContent: this.#state._css }));
    const widget = module.default();
    this.#cleanups = [widget.initialize({ model: this }), widget.render({ model: this, el: this.node })];
    this.ready = true;
    for (const content of this.#early.splice(0)) this.#emit("msg:custom", content);
    this.#loaded("");
  }

  /**
   * @param {string} event
   * @param {unknown} [content]
   */
  #emit(event, content) {
    for (const [name, listener] of this.#listeners) if (name === event) listener(content);
  }
}
