// Written by `python -m playground.ui.run_types` from the dataclasses in playground/runs. Do not edit it.
import type { Preset } from "./types.js";

export interface Result {
  version: number;
  model: string;
  seed: number;
  preset: Preset;
  environment: Record<string, string>;
  prompt_text: string;
  prompt_ids: Array<number>;
  healed: string;
  text: string;
  token_ids: Array<number>;
  finish_reason: "eos" | "stop" | "length" | "complete" | "context" | "dead_end" | "invalid" | "cancelled";
  steps: Array<Step>;
  rewinds: Array<Rewind>;
  selections: Array<Selection>;
  captures: Record<string, string>;
  tool_calls: Array<ToolCall>;
  usage: Usage;
  warnings: Array<string>;
  rules?: Array<string>;
  earlier?: Array<Stretch>;
  endings?: Array<Ending>;
  reasoning?: string;
  answer?: string;
  parsed?: unknown;
  fields?: Array<Field>;
  searches?: Array<Search>;
  models?: Record<string, string>;
  rooms?: Array<Room>;
  acceptance?: number;
  agreement?: Agreement | null;
  effects?: Effects;
  mean_logprob?: number | null;
}

export interface Step {
  token: Token;
  source: "drawn" | "forced" | "selected" | "fed";
  entry: number | null;
  label: string | null;
  logprob: number | null;
  entropy: number;
  kl: number | null;
  candidates: Array<Token>;
  stages: Array<Stage>;
  text: string;
  changed_by: string | null;
  instead_of: Token | null;
  seen: number | null;
  chosen?: boolean;
  variation?: string | null;
  adaptive?: number | null;
  set_aside?: Array<SetAside>;
  thought?: boolean;
  pressure?: number | null;
  wanted?: Token | null;
  refused?: number | null;
  conditioned?: string | null;
  other_model?: OtherModel | null;
  dropped?: Array<[number, number]>;
}

export interface Rewind {
  position: number;
  rule: string;
  text: string;
}

export interface Selection {
  field: string;
  method: string;
  chosen: string | null;
  options: Array<ScoredOption>;
  total_probability: number;
  winners: Record<string, string | null>;
  instead_of?: string | null;
}

export interface ToolCall {
  name: string;
  arguments: Record<string, unknown>;
  id?: string;
}

export interface Usage {
  prompt_tokens: number;
  evaluated_tokens: number;
  seconds: number;
}

export interface Stretch {
  until: number;
  preset: Preset;
  seed: number;
  rules: Array<string>;
}

export interface Ending {
  entry: number;
  tokens: number;
  text: string;
}

export interface Field {
  path: string;
  value: unknown;
  steps: Array<number>;
  probability: number;
  pressure: number;
  wanted: string | null;
  step: number;
  forced: boolean;
  doubtful: boolean;
  alternatives?: Array<Alternative>;
  call?: number | null;
  unfinished?: boolean;
}

export interface Search {
  method: "exact" | "particles";
  position: number;
  tries: number;
  caught: Record<string, number>;
  attempts?: Array<Attempt>;
  particles?: Array<Particle>;
}

export interface Room {
  size: number;
  start: number;
  stop: number;
}

export interface Agreement {
  model: string;
  compared: number;
  same_top: number;
  mean_kl: number;
  widest_at: number;
  mean_logprob: number | null;
}

export interface Effects {
  rules: Array<Effect>;
  idle_unlisted: number;
  folded: number;
}

export interface Token {
  id: number;
  text: string;
}

export interface Stage {
  name: string;
  kind: "model" | "guidance" | "bias" | "python" | "penalty" | "repair" | "ignore_eos" | "ban" | "constraint" | "thinking_budget" | "unseen" | "greedy" | "sampler";
  logits: Array<number | null>;
  logprobs: Array<number | null>;
  negative_logprobs?: Array<number | null> | null;
  weights?: Array<number | null> | null;
  evidence?: Evidence | null;
  removed?: number | null;
  rules?: Array<string> | null;
  survivors?: number | null;
}

export interface SetAside {
  id: number;
  rule: string;
}

export interface OtherModel {
  model: string;
  logprob: number | null;
  logprobs: Array<number | null>;
  kl: number;
  top: Token;
  same_top: boolean;
}

export interface ScoredOption {
  text: string;
  scored_text: string;
  tokens: Array<ScoredToken>;
  logprob: number | null;
  score: number | null;
  probability: number;
  status: "scored" | "banned" | "pruned";
  rule?: string | null;
  offset?: number;
}

export interface Alternative {
  value: unknown;
  probability: number;
  share: number;
}

export interface Attempt {
  text: string;
  refused_by: string | null;
}

export interface Particle {
  text: string;
  weight: number;
  copies: number;
  chosen: boolean;
}

export interface Effect {
  rule: string;
  about: string;
  steps_moved: number;
  picks_changed: number;
  rewinds: number;
  options_hit: number;
}

export interface Evidence {
  strength: number;
  found: Array<string>;
  against: Array<string>;
}

export interface ScoredToken {
  id: number;
  text: string;
  logprob: number | null;
}
