// Shows each fault beside the nearest field that is on the page, and lists them all under Run.
import { fill, h } from "../viewer/dom.js";
import { ask, latest } from "./server.js";
import { placeOf, store } from "./store.js";

export const problemList = h(".lp-problems", { role: "alert" });
let current = [];

export const problemSlot = (path) => h(".lp-problem", { "data-place": placeOf(path) });

export function showProblems(problems = current) {
  current = problems;
  const slots = [...document.querySelectorAll(".lp-problem[data-place]")];
  slots.forEach((slot) => fill(slot));
  for (const [field, message] of problems) {
    const holds = ({ dataset: { place } }) =>
      field === place || field.startsWith(`${place}.`) || field.startsWith(`${place}[`);
    const nearest = slots.filter(holds).sort((a, b) => b.dataset.place.length - a.dataset.place.length)[0];
    nearest?.append(
      h(
        "p",
        {},
        field === nearest.dataset.place
          ? message
          : `${field.slice(nearest.dataset.place.length).replace(/^\./, "")}: ${message}`,
      ),
    );
  }
  fill(
    problemList,
    problems.slice(0, 3).map(([field, message]) => h("p", {}, field && [h("b", {}, field), ": "], message)),
    store.unsaved &&
      h("p", {}, "These settings are too large for the browser to keep over a reload. Save or export them."),
  );
}

export function report(error) {
  showProblems(error.problems ?? [["", error.message]]);
  problemList.scrollIntoView({ block: "nearest" });
}

export const checkSoon = latest(async (stillLatest) => {
  const problems = await ask("check", { preset: store.preset, model: store.model }).catch((error) => error.problems);
  if (stillLatest()) showProblems(problems);
}, 400);
