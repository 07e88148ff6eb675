// The application's packages that the dock borrows at run time.

export interface Jupyter {
  apputils: typeof import("@jupyterlab/apputils");
  notebook: typeof import("@jupyterlab/notebook");
  services: typeof import("@jupyterlab/services");
  settings: typeof import("@jupyterlab/settingregistry");
  ui: typeof import("@jupyterlab/ui-components");
  widgets: typeof import("@lumino/widgets");
}
