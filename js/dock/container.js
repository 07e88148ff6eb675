// JupyterLab loads an extension as a module-federation container: a classic script that registers `init` and `get`.
// Writing those two by hand spares the project a build step.
//
// These files are deliberately not in a folder named `static`, which JupyterLab tells browsers to cache for a year.

{
  /** @typedef {Record<string, Record<string, { loaded?: unknown, get(): Promise<() => unknown> }>>} Shared */

  const here = /** @type {HTMLScriptElement} */ (document.currentScript).src;
  const packages = {
    apputils: "@jupyterlab/apputils",
    notebook: "@jupyterlab/notebook",
    services: "@jupyterlab/services",
    settings: "@jupyterlab/settingregistry",
    ui: "@jupyterlab/ui-components",
    widgets: "@lumino/widgets",
  };
  /** @type {Shared} */
  let shared = {};

  /**
   * The application's own copy of a package: a token from any other copy would not be recognized.
   * @param {string} name
   */
  const borrow = async (name) => {
    const versions = Object.values(shared[name] ?? {});
    const version = versions.find(({ loaded }) => loaded) ?? versions[0];
    if (!version) throw new Error(`pickle_magic: this application does not share ${name}`);
    return (await version.get())();
  };

  const container = {
    /** @param {Shared} scope */
    init(scope) {
      shared = scope;
    },
    async get() {
      const borrowed = Object.entries(packages).map(async ([key, name]) => [key, await borrow(name)]);
      const jupyter = Object.fromEntries(await Promise.all(borrowed));
      /** @type {typeof import("./plugin.js")} */
      const { createPlugin } = await import(new URL("plugin.js", here).href);
      return () => ({ __esModule: true, default: createPlugin(jupyter) });
    },
  };

  const page = /** @type {{ _JUPYTERLAB?: Record<string, unknown> }} */ (window);
  page._JUPYTERLAB = { ...page._JUPYTERLAB, "pickle-magic": container };
}
