// @ts-check
// The model picker's entries: the names at hand, then the models on disk by source.
import { h } from "./viewer/dom.js";
import { shortModel } from "./viewer/run.js";

/**
 * @typedef {object} Found
 * @property {string} name
 * @property {keyof typeof SOURCES} source
 * @property {number} size
 * @property {string | null} quantization
 */

const SOURCES = {
  folder: "Your folders",
  ollama: "Ollama",
  "lm-studio": "LM Studio",
  huggingface: "Hugging Face cache",
  "llama.cpp": "llama.cpp cache",
};

/** @type {(bytes: number) => string} */
const sizeOf = (bytes) => (bytes < 9.995e8 ? `${Math.ceil(bytes / 1e6)} MB` : `${(bytes / 1e9).toFixed(1)} GB`);

/**
 * @param {string[]} names Recent and offered ones.
 * @param {Found[]} found
 * @returns {HTMLElement[]}
 */
export function modelOptions(names, found) {
  const known = new Map(found.map((model) => [model.name, model]));
  /** @type {(name: string) => string} */
  const brief = (name) => {
    if (known.get(name)?.source === "ollama") return name.replace("ollama:", "");
    if (/\.gguf$/i.test(name)) return shortModel(name).replace(/.*:/, "");
    return known.has(name) && /^([a-z]:)?[/\\]/i.test(name) ? shortModel(name) : name;
  };
  const briefs = [...new Set([...names, ...known.keys()])].map(brief);

  /** @type {(name: string, withSource: boolean) => HTMLElement} */
  const option = (name, withSource) => {
    const [model, short] = [known.get(name), brief(name)];
    const label = briefs.indexOf(short) === briefs.lastIndexOf(short) ? short : name;
    const kind = label.toUpperCase().includes(model?.quantization?.toUpperCase() ?? "") ? "" : model?.quantization;
    const facts = model ? [kind, sizeOf(model.size), withSource && SOURCES[model.source]] : [];
    return h("option", { value: name, title: name }, [label, ...facts].filter(Boolean).join(" · "));
  };
  const groups = Object.entries(SOURCES).flatMap(([key, label]) => {
    const rest = found.filter(({ name, source }) => source === key && !names.includes(name));
    const options = rest.map(({ name }) => option(name, false));
    return rest.length ? [h("optgroup", { label }, options)] : [];
  });
  return [...names.map((name) => option(name, true)), ...groups];
}
