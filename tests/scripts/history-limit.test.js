import assert from "node:assert/strict";
import { test } from "node:test";
import { overLimit } from "../../playground/ui/static/history/history-limit.js";

const entries = [
  { id: "named", name: "Mine" },
  { id: "starred", starred: true },
  { id: "needed" },
  { id: "old text", kind: "text", needs: ["plain"] },
  { id: "plain" },
  { id: "text", kind: "text", needs: ["needed"] },
  { id: "newest" },
].map((entry, time) => ({ kind: "run", size: 10, needs: [], time, ...entry }));

test("named and starred work, the latest texts and their runs are spared", () => {
  assert.deepEqual(overLimit(entries, { bytes: 0, entries: 99, texts: 1 }, "newest"), ["old text", "plain"]);
});

test("only as many of the oldest go as must", () => {
  assert.deepEqual(overLimit(entries, { bytes: 70, entries: 6, texts: 1 }, "newest"), ["old text"]);
  assert.deepEqual(overLimit(entries, { bytes: 70, entries: 7, texts: 1 }, "newest"), []);
});
