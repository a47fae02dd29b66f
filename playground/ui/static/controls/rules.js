// Editors for lists of rules and for groups of keys. They nest, so a script entry gets the same ones.
import { button, dropdown, fill, h } from "../viewer/dom.js";
import { chip, plural } from "../viewer/format.js";
import { field, input, installedPlugins, schemaAt, valueAt } from "./fields.js";
import { problemSlot, showProblems } from "./problems.js";
import { ask, latest } from "./server.js";
import { store } from "./store.js";

const PAGE = 20; // rows drawn at a time

// What a row shows before "more" is opened. `kinds` are keys of which a rule has exactly one.
const ROWS = {
  biases: {
    noun: "bias",
    kinds: ["text", "ids", "sequence"],
    keys: ["bias"],
    fresh: { bias: 3 },
    hint: "Word or phrase",
    tokens: true,
  },
  bans: { noun: "ban", kinds: ["text", "regex", "repeat"], keys: [], hint: "Word or phrase", tokens: true },
  negative_prompts: {
    noun: "negative prompt",
    kinds: ["text"],
    keys: ["scale"],
    hint: "What you want less of",
    tokens: true,
  },
  script: { noun: "entry", kinds: ["feed"], keys: ["max_tokens"], hint: "Text to feed" },
  history: { noun: "turn", kinds: ["content"], keys: ["role"], fresh: { role: "user" }, hint: "An earlier message" },
};

/** Drawn when first opened. */
export function folded(title, draw) {
  const body = h(".lp-group");
  const ontoggle = () => {
    if (body.childElementCount) return;
    fill(body, draw());
    showProblems();
  };
  return h("details", { ontoggle }, h("summary", {}, title), body);
}

/** Whatever suits the key: a list of rules, a group, or one field. */
export function editor(path) {
  const schema = schemaAt(path);
  const title = path.at(-1).replaceAll("_", " ");
  if (path.at(-1) === "plugins") return folded(title, () => pluginList(path));
  if (ROWS[path.at(-1)] && !path.includes("settings")) return folded(title, () => ruleList(path));
  return schema.properties ? folded(title, () => group(path)) : field(path);
}

export function group(path, without = []) {
  const keys = Object.keys(schemaAt(path).properties).filter((key) => !without.includes(key));
  return [keys.map((key) => editor([...path, key])), !without.length && problemSlot(path)];
}

export function ruleList(path) {
  const layout = ROWS[path.at(-1)];
  const rules = () => [store.get(path) ?? []].flat();
  const [rows, drafts] = [h(".lp-rows"), h(".lp-rows")];
  const header = h(".lp-bar");
  let [shown, filter] = [PAGE, ""];

  function remove(...indexes) {
    const rest = rules().filter((_, index) => !indexes.includes(index));
    store.remember();
    store.set(path, indexes.length && rest.length ? rest : undefined);
    draw();
  }

  // The last row is a blank one, which joins the preset once something is typed in it.
  function addDraft() {
    const index = rules().length;
    drafts.append(row([...path, index], layout, () => remove(index), addDraft));
  }

  function draw() {
    const wanted = (rule) => !filter || JSON.stringify(rule).toLowerCase().includes(filter);
    const indexes = rules().flatMap((rule, index) => (wanted(rule) ? [index] : []));
    const more = () => {
      shown += 5 * PAGE;
      draw();
    };
    fill(
      rows,
      indexes.slice(0, shown).map((index) => row([...path, index], layout, () => remove(index))),
      indexes.length > shown && button(`Show more (${(indexes.length - shown).toLocaleString("en")} not shown)`, more),
    );
    header.hidden = rules().length <= PAGE;
    header.firstChild.textContent = plural(rules().length, "rule");
    fill(drafts);
    addDraft();
    showProblems();
  }

  const search = ({ target }) => {
    filter = target.value.toLowerCase();
    draw();
  };
  fill(
    header,
    h("span"),
    h("input", { type: "search", placeholder: "Filter", "aria-label": "Filter the rules", oninput: search }),
    button("Remove all", () => remove()),
  );
  draw();
  return [header, rows, drafts];
}

/**
 * The preset's plugins, each with an input for every one of its settings, and a menu of the installed ones.
 * @param {(string | number)[]} path
 */
export function pluginList(path) {
  const node = h(".lp-rows");
  const change = (plugins) => {
    store.remember();
    store.set(path, plugins.length ? plugins : undefined);
    draw();
  };

  function draw() {
    const plugins = store.get(path) ?? [];
    const rows = plugins.map(({ name }, index) => {
      const [own, schema, label] = [[...path, index], installedPlugins.get(name), `plugin ${index + 1}`];
      const remove = () => change(store.get(path).toSpliced(index, 1));
      return h(
        ".lp-row",
        { role: "group", "aria-label": label },
        h(
          ".lp-line",
          {},
          input([...own, "enabled"], { label: "on" }),
          h("b.lp-main", {}, name),
          button("×", remove, { "aria-label": `Remove ${label}`, title: "Remove" }),
        ),
        problemSlot(own),
        schema && h(".lp-group", {}, h("p.lp-help", {}, schema.description), group([...own, "settings"])),
      );
    });
    const names = [...installedPlugins.keys()].map((name) => [name, name]);
    const add = (name) => change([...(store.get(path) ?? []), { name }]);
    const none = "A Python package can offer rules of its own, which then appear here. None is installed.";
    fill(
      node,
      rows,
      names.length ? dropdown("Add a plugin", [["", "Add a plugin…"], ...names], "", add) : h("p.lp-help", {}, none),
    );
    showProblems();
  }

  draw();
  return node;
}

function row(path, layout, remove, onjoin = null) {
  const name = `${layout.noun} ${path.at(-1) + 1}`;
  const node = h(".lp-row", { role: "group", "aria-label": name, "data-draft": Boolean(onjoin) });
  const preview = h(".lp-preview", {
    title: "The tokens of each spelling, with their ids. × is the share of a bias that one gets.",
  });
  let kind = layout.kinds.find((key) => valueAt([...path, key]) !== undefined) ?? layout.kinds[0];

  function join() {
    if (!onjoin) return;
    store.set(path, { ...layout.fresh });
    for (const [key, value] of Object.entries(layout.fresh ?? {})) {
      const control = node.querySelector(`[aria-label="${key}"]`);
      if (document.activeElement !== control) control.value = value;
    }
    delete node.dataset.draft;
    onjoin();
    onjoin = null;
  }
  const control = (key, options) =>
    input([...path, key], {
      ...options,
      write(value) {
        join();
        store.set([...path, key], value);
      },
    });

  const showTokens = latest(async (stillLatest) => {
    const rule = store.get(path);
    if (!layout.tokens || !rule || !node.isConnected) return;
    const body = { kind: path.at(-2), rule: typeof rule === "string" ? { text: rule } : rule, model: store.model };
    const spellings = await ask("tokens", body).catch(() => []);
    const weighted = ({ weight, ...token }) =>
      chip(token, token.id, ...(weight > 0 && path.at(-2) === "biases" ? [`×${Number(weight.toFixed(2))}`] : []));
    if (stillLatest())
      fill(
        preview,
        spellings.map((tokens) => h("span", {}, tokens.slice(0, 24).map(weighted), tokens.length > 24 && "…")),
      );
  }, 150);
  node.addEventListener("input", showTokens);
  node.addEventListener("change", showTokens);
  node.addEventListener("modelchange", showTokens);
  showTokens();

  const main = h("span.lp-main");
  const drawMain = () =>
    fill(
      main,
      control(kind, {
        placeholder: kind === layout.kinds[0] ? layout.hint : kind === "repeat" ? "Words in a run" : undefined,
      }),
    );
  function changeKind(next) {
    const typed = main.firstChild.value;
    if (!onjoin) store.set([...path, kind], undefined);
    kind = next;
    drawMain();
    main.firstChild.value = typed;
    if (typed) main.firstChild.dispatchEvent(new Event("input", { bubbles: true }));
  }
  drawMain();

  const inRow = ["enabled", ...layout.kinds, ...layout.keys];
  const hidden = Object.keys(schemaAt(path).properties).filter(
    (key) => !inRow.includes(key) && valueAt([...path, key]) !== undefined,
  );
  const switchable = "enabled" in schemaAt(path).properties;
  return fill(
    node,
    h(
      ".lp-line",
      {},
      switchable && control("enabled", { label: "on" }),
      layout.kinds.length > 1 &&
        dropdown(
          "kind",
          layout.kinds.map((key) => [key, key]),
          kind,
          changeKind,
        ),
      main,
      layout.keys.map((key) => control(key, { placeholder: key === "max_tokens" ? "tokens" : layout.fresh && key })),
      button("×", remove, { "aria-label": `Remove ${name}`, title: "Remove" }),
    ),
    preview,
    problemSlot(path),
    folded(`more${hidden.length ? `: ${hidden.join(", ")}` : ""}`, () => group(path, inRow)),
  );
}
