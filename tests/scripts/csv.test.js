import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { runAsCsv } from "../../playground/ui/static/viewer/csv.js";

const FORMULAS = JSON.parse(readFileSync(new URL("../fixtures/formula_cells.json", import.meta.url), "utf8"));
const saved = (text) => runAsCsv({ guided: { steps: [{ token: { id: 1, text }, candidates: [], stages: [] }] } });

test("no cell is a formula for a spreadsheet that expects another separator", () => {
  for (const text of FORMULAS) {
    const cells = saved(text).split(/[;|\t\r\n]|,"/);
    assert.deepEqual(
      cells.filter((cell) => /^[\s"\0]*[-=+@＝]/.test(cell)),
      [],
    );
  }
});

test("other text is saved as it is", () => assert.ok(saved("x = 1; y - 2").includes(',"x = 1; y - 2",')));
