import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";
import { seenLine } from "../../playground/ui/static/viewer/approximate.js";
import { stripsOf } from "../../playground/ui/static/viewer/by-step.js";
import { cellOf, columnsOf, rankOf, restOf, rowsOf } from "../../playground/ui/static/viewer/columns.js";
import { shortPercent } from "../../playground/ui/static/viewer/format.js";
import { xmlSafe } from "../../playground/ui/static/viewer/figure.js";
import { applyMessage, emptyRun, piecesOf } from "../../playground/ui/static/viewer/run.js";
import { dice } from "./random.js";

const RUNS = new URL("../../presets/runs/", import.meta.url);
const RECORDED = readdirSync(RUNS)
  .flatMap((name) => JSON.parse(gunzipSync(readFileSync(new URL(name, RUNS)))).guided.steps)
  .filter((step) => step.stages.length);
// The older recordings have no kinds, which the server adds as it reads them.
const KINDS = { model: "model", sampling: "sampler", bans: "ban" };
for (const stage of RECORDED.flatMap((step) => step.stages)) stage.kind ??= KINDS[stage.name.match(/\w+/)[0]] ?? "bias";

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const near = (a, b) => assert.ok(Math.abs(a - b) < 1e-4, `${a} is not ${b}`);
const namesOf = (step) => step.stages.map(({ name }) => name);
const keys = (step, room) => columnsOf(step, namesOf(step), room).map(({ key }) => key);

function logprobsOf(logits) {
  const normaliser = Math.log(sum(logits.map((logit) => Math.exp(logit ?? -Infinity))));
  return logits.map((logit) => (logit === null ? null : logit - normaliser));
}

/** A whole vocabulary, a to z. Each stage is `[kind, {place: change, or null to take it out}, its other fields]`. */
function stepOf(logits, stages, pick = 0) {
  const candidates = logits.map((_, id) => ({ id, text: ` ${String.fromCharCode(97 + id)}` }));
  const all = [["model", {}], ...stages].map(([kind, changes, others], place) => {
    logits = logits.map((logit, at) => (logit === null || changes[at] === null ? null : logit + (changes[at] ?? 0)));
    return { name: place ? `${kind} ${place}` : kind, kind, logits, logprobs: logprobsOf(logits), ...others };
  });
  return { token: candidates[pick], candidates, stages: all };
}

function randomStep(seed) {
  const { below } = dice(seed);
  const logits = Array.from({ length: 20 }, () => below(800) / 100);
  const rule = () =>
    [
      ["bias", { [below(20)]: below(9) - 4 }],
      ["ban", { [1 + below(19)]: null }],
      ["guidance", { ...logits.map(() => below(5) / 4) }, { negative_logprobs: logprobsOf(logits.toReversed()) }],
    ][below(7) % 3];
  const samplers = Array.from({ length: below(4) }, () => ["sampler", { [1 + below(19)]: null }]);
  return stepOf(logits, [...Array.from({ length: below(12) }, rule), ...samplers]);
}
const STEPS = [...RECORDED, ...Array.from({ length: 200 }, (_, seed) => randomStep(seed))];
const ROOMS = [{}, { easy: 4, most: 8 }, { easy: 2, most: 4 }];

test("every cell holds the trace's own numbers, and a column adds up to 1 with all other tokens", () => {
  assert.ok(RECORDED.length > 100);
  for (const step of STEPS)
    for (const column of ROOMS.flatMap((room) => columnsOf(step, namesOf(step), room))) {
      const stage = step.stages.find(({ name }) => name === column.key.replace(/ alone$/, ""));
      const isAlone = column.role === "beside";
      const rows = rowsOf(step, { room: 6 });
      const cells = rows.map((at) => cellOf(column, at));
      const logprobs = rows.map((at) => (isAlone ? stage.negative_logprobs : stage.logprobs)[at]);
      assert.deepEqual(
        cells.map(({ share }) => share),
        logprobs.map((logprob) => Math.exp(logprob ?? -Infinity)),
      );
      if (!isAlone) rows.forEach((at, row) => assert.equal(cells[row].logit, stage.logits[at]));
      near(sum(cells.map(({ share }) => share)) + restOf(column, rows), 1);
    }
});

test("however little room there is, every stage is in one column, in order", () => {
  for (const step of STEPS)
    for (const room of ROOMS) {
      const columns = columnsOf(step, namesOf(step), room);
      const shown = step.stages.filter(({ kind }) => kind !== "greedy");
      assert.deepEqual(
        columns.flatMap(({ stages }) => stages),
        shown,
      );
      const negatives = shown.filter((stage) => stage.negative_logprobs).length;
      assert.equal(columns.filter(({ role }) => role === "beside").length, negatives);
      if (!negatives) assert.ok(columns.length <= (room.most ?? Infinity));
    }
});

test("the changes along a row lead from the model's logit to that after the rules", () => {
  for (const step of STEPS) {
    const rules = columnsOf(step, namesOf(step), ROOMS[1]).filter(({ role }) => role === "rule");
    for (const at of rules.length ? step.candidates.keys() : []) {
      const [cells, first] = [rules.map((column) => cellOf(column, at)), step.stages[0].logits[at]];
      const last = cells.at(-1).logit;
      assert.equal(cells.filter(({ out }) => out).length, last === null && first !== null ? 1 : 0);
      if (last !== null) assert.ok(Math.abs(first + sum(cells.map(({ change }) => change)) - last) < 0.01);
    }
  }
});

test("the samplers share a column first, and then the rules that did least", () => {
  const rules = [5, 0.1, 0.1, -3].map((bias, at) => ["bias", { [at]: bias }]);
  const step = stepOf([1, 1, 1, 1, 1], [...rules, ["sampler", { 0: 1 }], ["sampler", { 4: null }, { survivors: 4 }]]);
  assert.equal(keys(step, { easy: 7, most: 7 }).length, 7);
  assert.deepEqual(keys(step, { easy: 6, most: 6 }), ["model", "bias 1", "bias 2", "bias 3", "bias 4", "sampler 6"]);
  const folded = columnsOf(step, namesOf(step), { easy: 5, most: 5 });
  assert.deepEqual(
    folded.slice(2).map(({ title, note }) => `${title}: ${note}`),
    ["2 rules: bias 2, bias 3", "bias 4: ", "samplers: keep 4 tokens"],
  );
});

test("a negative prompt's own logits differ from the model's as their log-probabilities do", () => {
  const negative = logprobsOf([0, 3, 1]);
  const step = stepOf([12, 11, 10], [["guidance", { 1: -1 }, { negative_logprobs: negative }]]);
  const [model, alone, guided] = columnsOf(step, namesOf(step));
  assert.deepEqual([model.note, alone.note, guided.note], ["your prompt", "its own odds", "guided"]);
  for (const at of [0, 1, 2])
    near(cellOf(alone, at).logit - cellOf(model, at).logit, negative[at] - step.stages[0].logprobs[at]);
});

test("a hard ban, a soft ban, a grammar and a cut each mark a token in their own way, once", () => {
  const step = stepOf(
    [1, 1, 1, 1, 1],
    [
      ["ban", { 1: null }],
      ["ban", { 2: -3 }],
      ["constraint", { 3: null }],
      ["sampler", { 4: null }, { survivors: 2 }],
    ],
  );
  const columns = columnsOf(step, namesOf(step)).slice(1);
  const marks = (at) => columns.map((column) => cellOf(column, at)).flatMap(({ out, change }) => out || change || []);
  assert.deepEqual([0, 1, 2, 3, 4].map(marks), [[], ["banned"], [-3], ["ruled out"], ["cut"]]);
  assert.equal(restOf(columns[3], [0, 2]), 0);
  assert.ok(restOf(columns[3], [0]) > 0);
});

test("the rows keep the model's order, and hold the pick, the token that lost and the chosen one", () => {
  for (const step of STEPS) {
    const chosen = step.candidates.at(-1).id;
    const rows = rowsOf(step, { room: 3, chosen });
    const logits = rows.map((at) => step.stages[0].logits[at] ?? -1e9);
    assert.deepEqual(
      logits,
      logits.toSorted((a, b) => b - a),
    );
    assert.equal(rows.length, Math.min(3, step.candidates.length));
    const ids = rows.map((at) => step.candidates[at].id);
    for (const id of [step.token.id, step.instead_of?.id ?? chosen, chosen]) assert.ok(ids.includes(id));
  }
});

test("choosing a row changes no row", () => {
  for (const step of STEPS) {
    const rows = rowsOf(step, { room: 6 });
    for (const at of rows) assert.deepEqual(rowsOf(step, { room: 6, chosen: step.candidates[at].id }), rows);
  }
});

test("a watched word and a rule's own token get a row, but a long list of bans does not take them all", () => {
  const logits = Array.from({ length: 20 }, (_, at) => -at);
  assert.deepEqual(rowsOf(stepOf(logits, [["bias", { 15: 2 }]]), { room: 4, watch: ["salt"] }), [0, 1, 15, 18]);
  const bans = Array.from({ length: 10 }, (_, at) => ["ban", { [10 + at]: null }]);
  assert.deepEqual(rowsOf(stepOf(logits, bans), { room: 6 }), [0, 1, 2, 10, 11, 12]);
});

test("a rank is given only as far as the trace knows it", () => {
  const step = stepOf([4, 3, 2, 1], [["bias", { 0: null, 3: 9 }]]);
  assert.deepEqual(
    [0, 1, 2, 3].map((at) => rankOf(step, at, 2)),
    ["1 → out", "2", ">2", ">2 → 1"],
  );
});

test("a probability is never rounded to 0% or 100% from something else", () => {
  const shares = [0, 1e-9, 0.00031, 0.0086, 0.0638, 0.0999, 0.544, 0.9996, 1];
  assert.deepEqual(shares.map(shortPercent), ["0%", "<.01%", "0.03%", "0.86%", "6.4%", "10%", "54%", ">99%", "100%"]);
});

test("the share that a server reported is never rounded up", () => {
  const said = [0.999999, 1, 0.57, 0.99876].map((seen) => seenLine({ seen }).match(/reported (.+) of/)[1]);
  assert.deepEqual(said, ["99.99%", "over 99.99%", "57%", "99.87%"]);
});

test("a run without rules has no flat strip of KL, and one of two models has the KL between them", () => {
  const steps = [0.2, 0.7].map((kl) => ({ entropy: 1 + kl, kl: 0, other_model: { model: "a/small", kl } }));
  assert.deepEqual(stripsOf(steps), [
    { name: "Entropy", values: [1.2, 1.7] },
    { name: "KL to small", values: [0.2, 0.7] },
  ]);
  assert.deepEqual(stripsOf([{ entropy: 1, kl: null, seen: 0.5 }])[1], {
    name: "≈KL from your rules",
    values: [Infinity],
  });
});

test("text that only soft bans, or only wildcards, took back is marked so", () => {
  const run = emptyRun("run");
  [["soft"], ["wildcard"], [null], ["soft", null]].forEach((styles, position) => {
    for (const style of styles)
      applyMessage(run, { type: "rewind", side: "guided", position, rule: "", text: "x", name: `${style}`, style });
    applyMessage(run, { type: "step", side: "guided", position, step: { token: {}, text: "a", kl: 0 } });
  });
  assert.deepEqual(
    piecesOf(run, "guided").map(({ struckAs }) => struckAs),
    ["soft", "wildcard", undefined, undefined],
  );
});

test("a saved figure shows the characters that XML cannot hold by their pictures", () =>
  assert.equal(xmlSafe("\x1b[1m <b> \x08 \ud800 🦜"), "␛[1m <b> ␈ \ufffd 🦜"));
