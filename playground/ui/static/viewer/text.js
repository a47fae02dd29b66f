// One side's text, a token at a time, with what was rewound struck through.
import { isApproximate, roughly, seenLine } from "./approximate.js";
import { fill, h } from "./dom.js";
import { odds, plural, visible } from "./format.js";
import { pickIndex } from "./run.js";

const STRUCK_IN_A_ROW = 4;

export class TextView {
  constructor(side, onselect) {
    this.spans = [];
    this.node = h(".lp-text", { tabindex: 0, role: "group", "data-side": side });
    this.node.addEventListener("click", ({ target }) => {
      const index = target.closest("[data-step]")?.dataset.step;
      if (index !== undefined && getSelection().isCollapsed) onselect(Math.min(Number(index), this.spans.length - 1));
    });
  }

  /** Adds only the new steps, unless earlier ones were taken back. */
  show(result) {
    const { node, spans } = this;
    const following = node.scrollTop + node.clientHeight >= node.scrollHeight - 30;
    const last = spans.length - 1;
    if (result !== this.result || result.rewinds.length !== this.rewinds || result.steps[last] !== this.lastStep) {
      fill(node);
      Object.assign(this, { result, rewinds: result.rewinds.length, struck: struckAt(result), written: 0 });
      spans.length = 0;
    }
    const kept = result.finish_reason === "stop" ? result.text.length : Infinity;
    for (let index = spans.length; index <= result.steps.length; index++) {
      node.append(...(this.struck.get(index) ?? []));
      this.struck.delete(index);
      const step = result.steps[index];
      if (!step) break;
      spans.push(node.appendChild(tokenSpan(step, index, Math.max(0, kept - this.written))));
      this.written += step.text.length;
    }
    this.lastStep = result.steps.at(-1);
    if (following && !result.finish_reason) node.scrollTop = node.scrollHeight;
  }

  /** Puts a class on one token, or on none. */
  mark(name, index) {
    this.node.querySelector(`.${name}`)?.classList.remove(name);
    this.spans[index ?? -1]?.classList.add(name);
  }

  reveal(index) {
    const { node } = this;
    const top = this.spans[index]?.offsetTop ?? node.scrollTop;
    if (top < node.scrollTop || top > node.scrollTop + node.clientHeight - 24)
      node.scrollTop = top - node.clientHeight / 2;
  }

  /** The output that the user has marked with the mouse, without rewound text. */
  markedText() {
    const selection = getSelection();
    if (selection.isCollapsed || ![selection.anchorNode, selection.focusNode].every((end) => this.node.contains(end)))
      return "";
    const copy = selection.getRangeAt(0).cloneContents();
    copy.querySelectorAll("del").forEach((struck) => struck.remove());
    return copy.textContent.trim();
  }
}

function tokenSpan(step, index, kept) {
  const final = step.stages.at(-1)?.logprobs[pickIndex(step)];
  const title = [
    `${visible(step.token.text)}  (id ${step.token.id}, ${[step.source, step.label].filter(Boolean).join(", ")})`,
    `model ${odds(step.logprob)}${step.stages.length > 1 ? `, after every stage ${roughly(step)}${odds(final)}` : ""}`,
    ...(isApproximate(step) ? [seenLine(step)] : []),
  ].join("\n");
  const style = `--probability:${Math.exp(step.logprob).toFixed(2)};--steering:${(step.kl / (step.kl + 0.4)).toFixed(2)}`;
  // Marks for white space and bytes come from the style sheet, so that copied text is the plain text.
  const parts = step.text.slice(0, kept).split(/([ \n\t])/);
  const attributes = { "data-step": index, "data-source": step.source, "data-label": step.label, title, style };
  if (step.token.text.includes("\\x") && step.token.text !== step.text) attributes["data-bytes"] = step.token.text;
  else if (!step.text && step.token.text.trim()) attributes["data-end"] = step.token.text;
  return h(
    "span.lp-token",
    attributes,
    parts.map((part, place) => (place % 2 ? h("span", { "data-blank": visible(part) }, part) : part)),
    step.text.length > kept &&
      h("del.lp-cut", { title: "The stop string is not part of the text" }, step.text.slice(kept)),
  );
}

/** The struck-through pieces that go before each step. A rewind inside text that was later rewound moves back with it. */
function struckAt({ rewinds, steps }) {
  const groups = new Map();
  let position = steps.length;
  for (const rewind of rewinds.toReversed()) {
    position = Math.min(position, rewind.position);
    groups.set(position, [rewind, ...(groups.get(position) ?? [])]);
  }
  const piece = (at, { rule, text }) =>
    h(
      "del.lp-rewound",
      { "data-step": at, "data-rule": rule, title: `Taken back by ${rule}` },
      text.replaceAll("\n", "↵"),
    );
  const rest = (count) => count > 0 && [h("del.lp-more", {}, ` and ${plural(count, "more rewind")}`)];
  return new Map(
    [...groups].map(([at, all]) => [
      at,
      [...all.slice(0, STRUCK_IN_A_ROW).map((each) => piece(at, each)), ...(rest(all.length - STRUCK_IN_A_ROW) || [])],
    ]),
  );
}
