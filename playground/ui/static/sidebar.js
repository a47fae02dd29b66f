// @ts-check
// The page's preset editor, with the services that our server gives it.
/** @import { Page } from "./page.js" */
import { markBan } from "./editor/ban-marks.js";
import { petPhrasesButton } from "./rules/pet-phrases.js";
import { presetEditor } from "./rules/preset-editor.js";
import { contrastButton, rolePickers } from "./second-models.js";
import { answerTo, ask } from "./server.js";

const schema = await ask("schema");

/** @param {Page} page */
export function sidebar(page) {
  const { work, rules, notices } = page;
  // One event comes when a model is picked, and the other when it has loaded.
  for (const type of ["choices", "model"]) work.addEventListener(type, () => rules.announce("model"));
  /** @type {import("./rules/preset-editor.js").Services} */
  const services = {
    check: (preset) => ask("check", { preset: { ...work.settings, ...preset }, model: work.model }),
    tokens: (kind, rule) => ask("tokens", { kind, rule, model: work.model }),
    vocabulary: (query) => ask("vocabulary", { query, model: work.model }),
    derive: (request) => answerTo("derive", { ...request, model: work.model }),
    phrases: (text) => ask("phrases", { text }),
    markBan,
    yaml: true,
    petPhrases: petPhrasesButton(page),
    roles: rolePickers(page),
    contrast: contrastButton(page),
  };
  return presetEditor({ rules, notices, schema, services });
}
