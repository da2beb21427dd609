// What `flotilla ui` sends. The Rust types of the same names say what the fields mean.

type Child = Node | string | number | null | undefined | false | Child[];

type State = "failed" | "unhealthy" | "held" | "drifted" | "waiting" | "ok" | "note";

interface Subject {
  group: string;
  kind: string;
  namespace: string;
  name: string;
}

interface Session {
  server: string;
  readOnly: boolean;
  /** Set if the page shows one namespace only. */
  namespace: string | null;
  /** The rights of the user end at that namespace. */
  isConfined: boolean;
  /** For objects that name none. */
  usualNamespace: string;
}

interface ClusterRow {
  name: string;
  mode: string;
  version: string;
  region: string;
  ready: boolean;
  message: string | null;
  cordoned: boolean;
  draining: boolean;
  paused: string | null;
  leaving: boolean;
  taints: string[];
  nodes: number;
  readyNodes: number;
  objects: number;
  /** From 0 to 1, by resource. */
  load: Record<string, number>;
  capacity: Record<string, { requested: string; allocatable: string }>;
}

interface Leftover {
  object: Subject;
  cluster: string;
  command: string;
}

interface Fleet {
  clusters: ClusterRow[];
  objects: number;
  problems: { state: string; object: Subject; message: string }[];
  leftBehind: Leftover[];
  strays: Leftover[];
  idlePolicies: { policy: Subject; message: string }[];
  unselected: Subject[];
  warnings: string[];
}

interface Cell {
  cluster: string;
  state: State;
  message?: string;
  ready?: number;
  wanted?: number;
  images?: string[];
}

interface Row {
  object: Subject;
  policy: string | null;
  workload: boolean;
  state: State;
  message: string | null;
  cells: Cell[];
}

interface PolicyRow {
  policy: Subject;
  title: string;
  selectors: string[];
  matched: number;
  ready: number | null;
  message: string | null;
}

interface ClusterProgress {
  name: string;
  stage: string;
  release: number;
  state: string;
  message?: string;
  startedAt?: string;
  healthyAt?: string;
}

interface Release {
  release: number;
  createdAt: string;
  completedAt?: string;
  phase?: string;
  changed?: number;
  objects?: string[];
  approvals?: { stage: string; by: string }[];
}

interface Rollout {
  namespace: string;
  name: string;
  phase?: string;
  release?: number;
  stableRelease?: number;
  stage?: string;
  paused?: boolean;
  passedStages?: string[];
  conditions?: Condition[];
  clusters?: ClusterProgress[];
  history?: Release[];
  stages: { name: string; gates: string[] }[];
}

interface Condition {
  type: string;
  status: string;
  reason: string;
  message: string;
  lastTransitionTime: string;
}

/** One line of the live stream: what has changed since the last. A row that has gone is null. */
interface News {
  session?: Session;
  failure?: string | null;
  fleet?: Fleet;
  policies?: PolicyRow[];
  rollouts?: Rollout[];
  rows?: Record<string, Row | null>;
}

interface Step {
  state: State;
  text: string;
  steps: Step[];
}

interface Dossier {
  story: { steps: Step[]; next: string | null };
  dependencies: Subject[];
  copies: { cluster: string; overrides: string[]; diff: string; manifest: string }[];
}

interface Pod {
  cluster: string;
  name: string;
  phase: string;
  isReady: boolean;
  restarts: number;
  containers: string[];
}

interface Activity {
  pods: Pod[];
  events: { cluster: string | null; time: string; type: string; reason: string; message: string }[];
  faults: string[];
}

interface ClusterDetail {
  conditions: Condition[];
  nodes: { name: string; isReady: boolean; isCordoned: boolean; version: string; cpu: string; memory: string }[];
  faults: string[];
}

interface Shift {
  before: string | null;
  after: string | null;
}

interface Forecast {
  controlPlane: { object: Subject; action: string }[];
  objects: {
    object: Subject;
    policy: Shift;
    placement: Shift;
    moves: boolean;
    notes: string[];
    copies: { cluster: string; action: string; reason: string | null; diff: string }[];
  }[];
  unknown: { object: Subject | null; message: string }[];
  summary: Record<string, number | boolean>;
}

interface DrainPreview {
  forecast: Forecast;
  staying: { object: Subject; message: string }[];
}

interface Differences {
  objects: { object: Subject; action: string; diff: string }[];
}

interface Resource<T> {
  data?: T;
  error?: string;
}
