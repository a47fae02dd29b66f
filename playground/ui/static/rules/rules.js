// @ts-check
// Editors for lists of rules and for groups of keys. They nest, so a script entry gets the same ones.
/** @import { Path } from "../state/settings.js" */
/** @import { Form } from "./preset-editor.js" */
import { button, dropdown, fill, focusedNear, h } from "../viewer/dom.js";
import { chip, plural, visible } from "../viewer/format.js";
import { directionAndStrength } from "./direction.js";
import { field, input, installedPlugins, schemaAt, sliderAndBox } from "./fields.js";
import { problemSlot } from "../notices.js";
import { banMarks, notYetIn, pastedLines, withBanText } from "./phrases.js";
import { latest } from "../latest.js";
import { effectBadge, groupBadge } from "./rule-effects.js";
import { labelOf, listOf, placeOf, put, valueAt } from "../state/settings.js";

const TEXTLESS = new Map([
  ["last_token", "Last token only"],
  ["same", "The same prompt"],
]);
const PAGE = 20; // rows drawn at a time

/**
 * What a row shows on its one line.
 * @typedef {object} Layout
 * @property {string} noun
 * @property {Record<string, string>} kinds The keys of which a rule has exactly one, each with its title.
 * @property {string} hint For the blank row.
 * @property {string} [number] A key that stands beside the main one.
 * @property {[number, number, number]} [range] Of that key's slider.
 * @property {boolean} [splits] Pasted lines become a rule each.
 * @property {object} [fresh] What a new rule starts with.
 */

/** @type {Record<string, Layout>} */
const LAYOUTS = {
  biases: {
    noun: "bias",
    kinds: { text: "A word or phrase", ids: "Token ids, each on its own", sequence: "Token ids that form a phrase" },
    hint: "Add a word to push up or down",
    number: "bias",
    range: [-10, 10, 0.5],
    splits: true,
    fresh: { bias: 3 },
  },
  bans: {
    noun: "ban",
    kinds: { text: "A word or phrase", regex: "A regular expression", repeat: "Any repeat of so many words" },
    hint: "Add a word or phrase to ban",
    splits: true,
  },
  negative_prompts: {
    noun: "negative prompt",
    kinds: { text: "Text" },
    hint: "Add a text to steer towards or away",
    number: "scale",
  },
  script: { noun: "entry", kinds: { feed: "Text" }, hint: "Add text to feed", number: "max_tokens" },
};

/**
 * Drawn again when one of these keys is changed from elsewhere.
 * @param {Form} form
 * @param {string[]} keys
 * @param {() => unknown} draw
 * @returns {HTMLElement}
 */
export function live(form, keys, draw) {
  const node = h(".lp-group");
  form.rules.watch(
    () => keys.map((key) => form.rules.get(key.split("."))),
    ({ byControl }) => {
      if (byControl && node.contains(focusedNear(node))) return;
      if (byControl && node.matches(":hover")) return; // some browsers give a slider or a checkbox no focus
      fill(node, draw());
      form.notices.showProblems();
    },
  );
  return node;
}

/**
 * Drawn when first opened.
 * @param {Form} form
 * @param {unknown} title
 * @param {() => unknown} draw
 * @returns {HTMLDetailsElement}
 */
export function folded(form, title, draw) {
  const body = h(".lp-group");
  const ontoggle = () => {
    if (body.childElementCount) return;
    fill(body, draw());
    form.notices.showProblems();
  };
  return h("details", { ontoggle }, h("summary", {}, title), body);
}

/**
 * Whatever suits the key: a list of rules, a group, or one field.
 * @param {Form} form
 * @param {Path} path
 * @returns {HTMLElement}
 */
export function editor(form, path) {
  const key = `${path.at(-1)}`;
  const isOwn = !path.includes("settings");
  if (isOwn && key === "plugins") return unfoldedIfSet(form, path, () => pluginList(form, path));
  if (isOwn && key in LAYOUTS) return unfoldedIfSet(form, path, () => ruleList(form, path));
  return schemaAt(form, path).properties ? unfoldedIfSet(form, path, () => group(form, path)) : field(form, path);
}

/** @type {(form: Form, path: Path, draw: () => unknown) => HTMLElement} */
const unfoldedIfSet = (form, path, draw) =>
  Object.assign(folded(form, labelOf(`${path.at(-1)}`), draw), { open: form.rules.get(path) !== undefined });

/**
 * @param {Form} form
 * @param {Path} path
 * @param {string[]} [except]
 */
export function group(form, path, except = []) {
  const keys = Object.keys(schemaAt(form, path).properties ?? {}).filter((key) => !except.includes(key));
  return [keys.map((key) => editor(form, [...path, key])), !except.length && problemSlot(path)];
}

/**
 * @param {Form} form
 * @param {Path} path
 */
export function ruleList(form, path) {
  const layout = LAYOUTS[`${path.at(-1)}`];
  const rules = () => listOf(form.rules.get(path));
  const [rows, drafts, count] = [h(".lp-rows"), h(".lp-rows"), h("span.lp-help")];
  const filter = h("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": `Filter the ${labelOf(`${path.at(-1)}`).toLowerCase()}`,
    oninput: draw,
  });
  const header = h(
    ".lp-line",
    {},
    count,
    filter,
    button("Remove all", () => keep([])),
  );
  /** @type {Map<string, number>} How many rows are drawn, by group. A group that is folded has no entry. */
  const shown = new Map([["", PAGE]]);

  /** @param {unknown[]} rest */
  function keep(rest) {
    form.rules.set(path, rest.length ? rest : undefined, { byControl: true });
    draw();
  }

  /** @type {(index: number) => (added: unknown[]) => void} */
  const replacing = (index) => (added) => {
    const others = rules().toSpliced(index, 1);
    keep([...others.slice(0, index), ...notYetIn(others, added), ...others.slice(index)]);
    drafts.querySelector("textarea")?.focus({ preventScroll: true });
  };

  // The last row is a blank one, which joins the preset once something is typed in it.
  function addDraft() {
    const index = rules().length;
    drafts.append(row(form, [...path, index], layout, replacing(index), addDraft));
  }

  /** @param {number[]} indexes */
  const rowsOf = (indexes) => indexes.map((index) => () => row(form, [...path, index], layout, replacing(index)));

  /**
   * @param {string} name Of the group that they are in.
   * @param {(() => HTMLElement)[]} items
   */
  function paged(name, items) {
    const room = shown.get(name) ?? 0;
    const more = () => [shown.set(name, room + 5 * PAGE), draw()];
    return [
      items.slice(0, room).map((item) => item()),
      items.length > room && button(`Show more (${(items.length - room).toLocaleString("en")} not shown)`, more),
    ];
  }

  /**
   * The rules of one group, under a switch for them all.
   * @param {string} name
   * @param {number[]} indexes
   */
  function fold(name, indexes) {
    const body = h(".lp-rows");
    const showSwitch = () => {
      const on = indexes.filter((index) => rules()[index]?.enabled !== false).length;
      Object.assign(all, { checked: on > 0, indeterminate: on > 0 && on < indexes.length });
    };
    body.onchange = showSwitch;
    const drawBody = () => {
      fill(body, shown.has(name) && paged(name, rowsOf(indexes)));
      opener.ariaExpanded = `${shown.has(name)}`;
      showSwitch();
    };
    const switchAll = () => {
      form.rules.switchGroup(path, name, all.checked, { byControl: true });
      drawBody();
    };
    const toggle = () => {
      if (!shown.delete(name)) shown.set(name, PAGE);
      drawBody();
      form.notices.showProblems();
    };
    const all = h("input", { type: "checkbox", "aria-label": `All of ${name}`, onchange: switchAll });
    const title = [h("span.lp-main", {}, name), groupBadge(form.rules, path, name), h("small", {}, indexes.length)];
    const opener = button(title, toggle, { class: "lp-opener" });
    drawBody();
    return h(".lp-rule-group", { role: "group", "aria-label": name }, h(".lp-line", {}, all, opener), body);
  }

  function draw() {
    header.hidden = rules().length <= PAGE && !filter.value;
    const wanted = filter.value.toLowerCase();
    let indexes = rules().flatMap((rule, index) =>
      !wanted || JSON.stringify(rule).toLowerCase().includes(wanted) ? index : [],
    );
    if (!indexes.length && focusedNear(filter) !== filter) {
      [filter.value, indexes] = ["", [...rules().keys()]]; // the last match has been removed
      header.hidden = rules().length <= PAGE;
    }
    const groups = Map.groupBy(indexes, (index) => `${(!filter.value && rules()[index]?.group) || ""}`);
    const folds = [...groups].filter(([name]) => name).map((group) => () => fold(...group));
    fill(rows, paged("", [...folds, ...rowsOf(groups.get("") ?? [])]));
    fill(count, plural(rules().length, "rule"));
    fill(drafts);
    addDraft();
    form.notices.showProblems();
  }

  draw();
  return [header, rows, drafts];
}

/**
 * The preset's plugins, each with an input for every one of its settings, and a menu of the installed ones.
 * @param {Form} form
 * @param {Path} path
 */
export function pluginList(form, path) {
  const node = h(".lp-rows");
  const plugins = () => listOf(form.rules.get(path));
  /** @param {object[]} changed */
  const change = (changed) => {
    form.rules.set(path, changed.length ? changed : undefined, { byControl: true });
    draw();
  };

  function draw() {
    const rows = plugins().map(({ name }, index) => {
      const [own, schema, label] = [[...path, index], installedPlugins(form).get(name), `plugin ${index + 1}`];
      return h(
        ".lp-row",
        { role: "group", "aria-label": label },
        h(
          ".lp-line",
          {},
          input(form, [...own, "enabled"]),
          h("b.lp-main", {}, name),
          effectBadge(form.rules, own),
          button("×", () => change(plugins().toSpliced(index, 1)), {
            "aria-label": `Remove ${label}`,
            class: "lp-icon",
          }),
        ),
        problemSlot(own),
        schema && h(".lp-group.lp-more", {}, h("p.lp-help", {}, schema.description), group(form, [...own, "settings"])),
      );
    });
    const names = [...installedPlugins(form).keys()].map((name) => [name, name]);
    const add = (/** @type {string} */ name) => change([...plugins(), { name }]);
    const none = "A Python package can offer rules of its own, which then appear here. None is installed.";
    fill(
      node,
      rows,
      names.length ? dropdown("Add a plugin", [["", "Add a plugin…"], ...names], "", add) : h("p.lp-help", {}, none),
    );
    form.notices.showProblems();
  }

  draw();
  return node;
}

/**
 * @param {Form} form
 * @param {Path} path
 * @param {Layout} layout
 * @param {(rules: unknown[]) => void} replace Puts these in its place.
 * @param {(() => void) | null} [onjoin] For the blank row: called when it has become a rule.
 */
function row(form, path, layout, replace, onjoin = null) {
  const { rules, services } = form;
  const isBan = layout === LAYOUTS.bans;
  const name = `${layout.noun} ${Number(path.at(-1)) + 1}`;
  const node = h(".lp-row", { role: "group", "aria-label": name, "data-draft": Boolean(onjoin) });
  const kinds = Object.keys(layout.kinds);
  let kind = kinds.find((key) => rules.get([...path, key]) !== undefined) ?? kinds[0];
  const [main, tag, preview] = [h("span.lp-main"), h("span.lp-kind"), h(".lp-preview")];

  /** @type {(key: string) => (value: unknown) => void} */
  const write = (key) => (value) => {
    const old = onjoin ? { ...layout.fresh } : rules.get(path);
    /** @param {unknown} typed */
    const changed = (typed) => (isBan && key === "text" ? withBanText(old, typed) : put(old, [key], typed));
    const lines = key === "text" && layout.splits ? pastedLines(valueAt(old, [key]), value) : [];
    if (lines.length) return replace(lines.map(changed));
    const rule = changed(value);
    rules.set(path, rule, { burst: placeOf([...path, key]), byControl: true });
    if (rule?.wildcards !== old?.wildcards) drawMore();
    if (!onjoin) return;
    delete node.dataset.draft;
    main.firstChild.placeholder = "";
    const joined = onjoin;
    onjoin = null;
    fill(strength, numberInputs());
    joined();
  };

  function numberInputs() {
    const { number, range } = layout;
    if (!number) return null;
    const options = { write: write(number), placeholder: number === "max_tokens" ? "–" : undefined };
    if (number === "scale") return directionAndStrength(form, [...path, number], options.write);
    return range ? sliderAndBox(form, [...path, number], range, options) : input(form, [...path, number], options);
  }

  /** Shows what kind of rule it is, where its text alone would not. */
  function mark() {
    const rule = rules.get(path);
    const marks = [...(kind === kinds[0] ? [] : [kind]), ...(isBan ? banMarks(rule) : [])];
    if (isBan) node.dataset.ban = marks.join(" ");
    fill(tag, marks.join(", "));
  }

  const showTokens = latest(async (stillLatest) => {
    const rule = rules.get(path);
    const byId = kind === "ids" || kind === "sequence";
    if (!rule || !node.isConnected || layout === LAYOUTS.script || (!byId && more.hidden)) return;
    const asked = services.tokens?.(`${path.at(-2)}`, typeof rule === "string" ? { text: rule } : rule);
    const spellings = (await asked?.catch(() => [])) ?? [];
    if (!stillLatest()) return;
    if (byId && spellings.length)
      fill(tag, visible(spellings[0].map(({ text }) => text).join("")), spellings.length > 1 && "…");
    const chips = spellings.map((tokens) => {
      const shown = tokens
        .slice(0, 24)
        .map(({ weight, ...token }) =>
          chip(token, token.id, ...(weight > 0 && weight !== 1 ? [`×${Number(weight.toFixed(2))}`] : [])),
        );
      return h("span", {}, shown, tokens.length > 24 && "…");
    });
    fill(preview, chips.length > 0 && h("span.lp-help", {}, "Its tokens:"), chips);
  }, 150);

  function drawMain() {
    const control = input(form, [...path, kind], {
      label: name.replace(/^./, (first) => first.toUpperCase()),
      placeholder: onjoin ? layout.hint : (TEXTLESS.get(rules.get([...path, "mode"])) ?? ""),
      write: write(kind),
    });
    control.onkeydown = (event) => {
      if (
        event.key !== "Enter" ||
        event.shiftKey ||
        event.ctrlKey ||
        event.metaKey ||
        event.isComposing ||
        kind === "feed"
      )
        return;
      event.preventDefault();
      node.closest(".lp-group")?.querySelector(":scope > .lp-rows > [data-draft] textarea")?.focus();
    };
    fill(main, control);
    mark();
  }

  /** @param {string} next */
  function changeKind(next) {
    const typed = main.firstChild.value;
    write(kind)(undefined);
    kind = next;
    drawMain();
    main.firstChild.value = typed;
    if (typed) main.firstChild.dispatchEvent(new Event("input", { bubbles: true }));
  }

  const drawnIn = rules.get([...path, "group"]);
  const inLine = ["enabled", ...kinds, layout.number ?? ""];
  const more = h(".lp-group.lp-more", { hidden: true });
  function drawMore() {
    const choice = kinds.length > 1 && dropdown("Kind", Object.entries(layout.kinds), kind, changeKind);
    fill(more, !more.hidden && [choice, preview, group(form, path, inLine)]);
    form.notices.showProblems();
  }
  const toggle = () => {
    more.hidden = !more.hidden;
    if (more.hidden && rules.get([...path, "group"]) !== drawnIn) return replace([rules.get(path)]);
    opener.ariaExpanded = `${!more.hidden}`;
    drawMore();
    showTokens();
  };
  const extras = Object.keys(schemaAt(form, path).properties).filter(
    (key) => ![...inLine, "group"].includes(key) && rules.get([...path, key]) !== undefined,
  );
  const opener = button("⋯", toggle, {
    class: "lp-icon",
    "aria-label": `Settings of ${name}`,
    "aria-expanded": "false",
    "data-set": extras.length > 0,
    "data-tip": extras.length ? `Also set: ${extras.map(labelOf).join(", ")}` : "Its tokens and its other settings",
  });
  const strength = h("span.lp-strength", {}, !onjoin && numberInputs());
  const remover = button("×", () => replace([]), { class: "lp-icon", "aria-label": `Remove ${name}`, title: "Remove" });
  for (const type of ["input", "change", "modelchange"]) node.addEventListener(type, () => [mark(), showTokens()]);
  drawMain();
  showTokens();
  const on = input(form, [...path, "enabled"], { write: write("enabled") });
  const end = h("span.lp-row-end", {}, effectBadge(rules, path), h("span.lp-row-actions", {}, remover));
  const line = h(".lp-line", {}, on, main, tag, strength, end, opener);
  return fill(node, isBan && matchNote(form, path, node), line, problemSlot(path), more);
}

/**
 * While the focus is in a ban's row, has its matches marked in the user's text, and says how many there are.
 * @param {Form} form
 * @param {Path} path
 * @param {HTMLElement} node The row.
 */
function matchNote({ rules, services: { markBan } }, path, node) {
  if (!markBan) return null;
  const note = h(".lp-matches", { role: "status" });
  const hasFocus = () => node.contains(focusedNear(node));
  const mark = latest(async (stillLatest) => {
    const [rule, isWanted] = [rules.get(path), () => stillLatest() && hasFocus()];
    if (!isWanted()) return;
    const said = await markBan(typeof rule === "string" ? { text: rule } : (rule ?? null), isWanted);
    if (isWanted()) fill(note, said);
  });
  for (const type of ["focusin", "input", "change"]) node.addEventListener(type, mark);
  node.addEventListener("focusout", () => [fill(note), markBan(null, hasFocus)]);
  return note;
}
