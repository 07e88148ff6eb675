// An ARIA tree over a flat list of items: focus, keys and clicks.

import { redraw, setAttributes } from "./dom.js";
import { Viewport } from "./viewport.js";

/** @import { Attributes, Child } from "./dom.js" */

/**
 * @typedef {object} Branch
 * @property {string} key the same across updates
 * @property {string} kind its class is `pms-<kind>`
 * @property {number} height a guess, in pixels
 * @property {() => Child[]} draw
 * @property {() => Attributes} [attributes]
 * @property {() => Branch[]} [children] called only while it is open
 * @property {boolean} [startsOpen]
 * @property {() => void} [activate] what Enter does, if not open or fold it
 */

/**
 * @typedef {object} Item a branch in its place
 * @property {string} key
 * @property {number} height
 * @property {Branch} branch
 * @property {Item | undefined} parent
 * @property {number} depth
 * @property {number} position
 * @property {number} siblings
 * @property {boolean | undefined} open undefined for a leaf
 */

export class Tree {
  /** @type {Viewport<Item>} */
  #viewport = new Viewport((element, item) => this.#draw(element, item));
  node = this.#viewport.node;
  /** @type {Branch[]} */
  #roots = [];
  /** @type {Item[]} */
  #items = [];
  /** What the user opened or folded. @type {Map<string, boolean>} */
  #choices = new Map();
  /** @type {WeakMap<Element, Item>} */
  #itemOf = new WeakMap();

  /** @param {string} label */
  constructor(label) {
    const { content } = this.#viewport;
    setAttributes(content, { role: "tree", "aria-label": label });
    content.addEventListener("keydown", (event) => this.#press(event));
    content.addEventListener("click", (event) => this.#click(event));
    content.addEventListener("focusin", (event) => this.#makeCurrent(this.#itemAt(event)));
  }

  /** @param {Branch[]} roots */
  show(roots) {
    const viewport = this.#viewport;
    const hadFocus = viewport.content.contains(document.activeElement);
    const index = viewport.indexOf(viewport.pinned);
    let current = this.#items[index];
    this.#roots = roots;
    this.#items = [];
    this.#flatten(roots, undefined);
    // The focus stays with its item, or else goes to the nearest ancestor, or else to what took the item's place.
    while (current && !this.#items.some(({ key }) => key === current?.key)) current = current.parent;
    this.#makeCurrent(current ?? this.#items[Math.max(index, 0)] ?? this.#items.at(-1));
    viewport.show(this.#items);
    if (hadFocus && !viewport.content.contains(document.activeElement)) {
      (viewport.element(viewport.pinned) ?? this.node).focus({ preventScroll: true });
    }
  }

  /**
   * Scrolls to a branch, and says whether there is one.
   * @param {string} parent the key of the branch above it
   * @param {string} key
   */
  reveal(parent, key) {
    const item = this.#items.find((one) => one.branch.key === key && one.parent?.branch.key === parent);
    if (item) this.#viewport.reveal(item.key);
    return item !== undefined;
  }

  focusFirst() {
    this.#focus(this.#items[0]);
  }

  close() {
    this.#viewport.close();
  }

  /**
   * @param {Branch[]} branches
   * @param {Item | undefined} parent
   */
  #flatten(branches, parent) {
    const depth = parent ? parent.depth + 1 : 0;
    branches.forEach((branch, position) => {
      const key = parent ? `${parent.key}\0${branch.key}` : branch.key;
      const open = branch.children && (this.#choices.get(key) ?? branch.startsOpen ?? false);
      const item = { key, height: branch.height, branch, parent, depth, position, siblings: branches.length, open };
      this.#items.push(item);
      if (open) this.#flatten(branch.children?.() ?? [], item);
    });
  }

  /**
   * @param {HTMLElement} element
   * @param {Item} item
   */
  #draw(element, item) {
    this.#itemOf.set(element, item);
    element.style.setProperty("--pms-depth", String(item.depth));
    setAttributes(element, {
      class: `pms-item pms-${item.branch.kind}`,
      role: "treeitem",
      tabindex: item.key === this.#viewport.pinned ? 0 : -1,
      "aria-level": item.depth + 1,
      "aria-posinset": item.position + 1,
      "aria-setsize": item.siblings,
      "aria-expanded": item.open,
      ...item.branch.attributes?.(),
    });
    redraw(element, ...item.branch.draw());
  }

  /** @param {Event} event */
  #itemAt({ target }) {
    const element = /** @type {Element} */ (target).closest(".pms-item");
    return element ? this.#itemOf.get(element) : undefined;
  }

  /** @param {Item | undefined} item the one that Tab leads to */
  #makeCurrent(item) {
    const viewport = this.#viewport;
    viewport.element(viewport.pinned)?.setAttribute("tabindex", "-1");
    viewport.pinned = item?.key ?? "";
    viewport.element(viewport.pinned)?.setAttribute("tabindex", "0");
  }

  /** @param {Item | undefined} item */
  #focus(item) {
    if (!item) return;
    this.#makeCurrent(item);
    this.#viewport.reveal(item.key);
    this.#viewport.element(item.key)?.focus({ preventScroll: true });
  }

  /** @param {Item} item */
  #toggle(item) {
    if (item.open === undefined) return;
    this.#choices.set(item.key, !item.open);
    this.show(this.#roots);
  }

  /** @param {MouseEvent} event */
  #click(event) {
    const item = this.#itemAt(event);
    if (item && !(/** @type {Element} */ (event.target).closest("button"))) this.#toggle(item);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const item = this.#itemAt(event);
    if (!item || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
    const items = this.#items;
    const index = this.#viewport.indexOf(item.key);
    /** @type {Record<string, () => void>} */
    const keys = {
      ArrowDown: () => this.#focus(items[index + 1]),
      ArrowUp: () => this.#focus(items[index - 1]),
      ArrowRight: () => (item.open ? this.#focus(items[index + 1]) : this.#toggle(item)),
      ArrowLeft: () => (item.open ? this.#toggle(item) : this.#focus(item.parent)),
      PageDown: () => this.#focus(items[this.#viewport.pageFrom(index, 1)]),
      PageUp: () => this.#focus(items[this.#viewport.pageFrom(index, -1)]),
      Home: () => this.#focus(items[0]),
      End: () => this.#focus(items.at(-1)),
    };
    // A button inside the item keeps these two for itself.
    if (this.#itemOf.has(/** @type {Element} */ (event.target))) {
      keys[" "] = () => this.#toggle(item);
      keys.Enter = item.branch.activate ?? keys[" "];
    }
    const act = keys[event.key];
    if (!act) return;
    event.preventDefault();
    event.stopPropagation();
    act();
  }
}
