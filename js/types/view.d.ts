// The parts of a report's view that the widget draws. `pickle_magic/_render/view.py` describes each field.

export interface TreeNode {
  role: "step" | "culprit" | "fold" | "more";
  kind: string;
  name: string;
  type_name: string;
  location: string;
  cell: number | null;
  line: number;
  source: string;
  hidden: string[];
  children: TreeNode[];
}

export interface Excerpt {
  primary: boolean;
  location: string;
  cell: number | null;
  line: number;
  before: string;
  marked: string;
  after: string;
  label: string;
}

export interface Diagnostic {
  id: string;
  headline: string;
  excerpts: Excerpt[];
  also: string;
  note: string;
  cause: string;
  help: string;
}

export interface Caution {
  id: string;
  headline: string;
  excerpts: Excerpt[];
  note: string;
  parts: { expression: string; size: string; share: number }[];
  help: string;
}

export interface Repair {
  summary: string;
  diff: string[];
  code: string;
  verified: string;
  notes: string[];
  safety: "safe" | "review";
  assumptions: string[];
  edits: { origin: string; cell: number | null; before: string; after: string }[];
  builds_on: [cell: number, source: string][];
}

export interface View {
  level: "error" | "warning" | "unknown" | "ok";
  headline: string;
  detail: string;
  tree: TreeNode | null;
  diagnostics: Diagnostic[];
  left_out: string;
  cause: string;
  warnings: Caution[];
  notes: string[];
  fix: Repair | null;
  no_fix_reason: string;
}
