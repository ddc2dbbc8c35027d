// What the page reads of the control API. server/api/openapi.yaml has the rest.

interface Fault { error: string; code?: string; at?: string; line?: number; cause?: string }

interface Counts { received: number; shelved: number; in_flight: number; delivered: number; dropped: number; failed: number; abandoned: number }

/** A flow or a task as its file has it. Forms reach into it by path. */
type Settings = Record<string, any>;

interface Flow extends Counts {
  id: string; etag: string; in_file: boolean; takes: string; each: string; upstream: string[] | null; reply: string;
  statuses: Record<string, number> | null; failing: boolean; last_error?: Attempt;
  summary: string; config: Settings; paused: boolean; draining: boolean; error?: string;
  round: number; round_messages: number; running_rounds: number; failed_kept: number; retrying: number; delayed: number; shelved_bytes: number;
}

interface Attempt { at: string; status: string; error?: string; body?: string }

interface Changed { messages: number; paused?: boolean }

interface Effects { keys: string[]; waiting: boolean; sentences: string[] }

interface Overview { upstream: string[]; links: string[] }

interface Passed { method: string; path: string; upgrade?: boolean; count: number; bytes: number }

interface Spread { mean: number; max: number }

interface Second extends Partial<Counts> { at: number; planned?: number; released?: number; lateness_ms?: Spread; latency_ms?: Spread }

interface FlowRound {
  round: number; messages: number; closed: string; ended?: string;
  delivered: number; dropped: number; failed: number; abandoned: number; deferred: number; max_lateness_ms: number;
}

interface Timeline { now: string; seconds: Second[]; rounds: FlowRound[] }

interface FailedMessage {
  number: number; device?: string; received: string; method: string; target: string;
  size: number; attempts: number; status?: number; error?: string;
}

interface Plan {
  messages: number; dropped: number; estimated?: boolean; seconds: number; step?: number;
  points: { at: number; send: number; dropped: number }[];
}

/** With a fault there is no plan, and if the draft could not be read there is nothing else either. */
interface Preview {
  fault?: Fault; plan: Plan; summary: string; readings?: string[];
  flow: Settings; network?: Settings; profiles?: string; yaml: string; file: string;
}

interface Allocation {
  seconds?: number;
  fleet: { grade: string; logical: number; phones: number; benchmark: number; slots: number; seconds?: number; measured?: string[] }[];
  fixed?: { on_phones: number; seconds?: number; error?: string }[];
}

interface ResourceName { resource: string; grade?: string; cluster?: string }

interface Quantity extends ResourceName { amount: number }

interface TaskStatus {
  id: string; etag: string; seconds: number; holds?: Quantity[]; waits_for?: string[]; outcome?: { line: string; severity: string };
  state: string; priority: number; place?: number; round: number;
  rounds: number; error?: string; submitted: string; started?: string; ended?: string;
}

interface TaskRound {
  round: number; seconds: number; updates: number; dropped: number;
  failed: number; loss: number | null; accuracy: number | null; auc: number | null; metrics?: Record<string, number | null>;
  devices: number; delivered: number; stale: number; busy?: number;
}

interface Target { metric: string; value: number; at_most?: boolean; reached: boolean; round?: number; seconds?: number }

interface TaskResult {
  rounds: TaskRound[] | null; strategy: string; devices: number; clock: string; seconds: number;
  baseline?: number; unscored?: string; targets?: Target[]; allocation?: Allocation;
}

interface Task extends TaskStatus {
  waiting?: string;
  progress?: {
    round: number; stage: string; grades: { grade: string; devices: number; done: number; failed: number }[];
    allocation: Allocation | null;
  };
  result?: TaskResult;
}

interface Usage extends ResourceName {
  capacity: number; frozen: number; free: number; used?: number; holders?: { task: string; amount: number }[];
}

interface Reading {
  seconds: number; stage: string; supply: string; current_ma: number | null;
  voltage_mv: number | null; cpu_percent: number | null; pss_kib: number | null;
}

interface Phone {
  id: string; state: string; remedy?: string; grade: string; model: string; simulated: boolean; android: string;
  cores: number | null; memory_gb: number | null; battery_percent: number | null; task?: string; reading?: Reading;
}
