// The widget's entry point. One store listens to the kernel, and any number of views draw it.

import { createSidebar } from "./sidebar.js";
import { Store } from "./store.js";

/** @import { Model } from "../types/protocol.js" */

export default () => {
  /** @type {Store} */
  let store;
  return {
    /** @param {{ model: Model }} context */
    initialize({ model }) {
      store = new Store(model);
      return () => store.close();
    },

    /** @param {{ model: Model, el: HTMLElement }} context */
    render({ el }) {
      const sidebar = createSidebar(store);
      el.append(sidebar.node);
      store.expectAnswer();
      return sidebar.close;
    },
  };
};
