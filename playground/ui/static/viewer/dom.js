// Every piece of the page is built with `h`, which takes strings as text and never as markup.

export function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name || "div");
  node.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (key === "value" || key === "checked") node[key] = value;
    else if (value !== false && value != null) node.setAttribute(key, value === true ? "" : value);
  }
  return fill(node, children);
}

export function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  return fill(node, children);
}

/** What is there already is left alone, as the browser would lay it out and paint it again. */
export function fill(node, ...children) {
  const wanted = children.flat(Infinity).filter((child) => child || child === 0);
  let old = node.firstChild;
  for (const child of wanted) old = old && (old === child || old.nodeValue === child) ? old.nextSibling : undefined;
  if (old !== null) node.replaceChildren(...wanted);
  return node;
}

export const button = (text, onclick, attributes = {}) => h("button", { type: "button", onclick, ...attributes }, text);

/** `options` are [value, text] pairs. */
export function dropdown(label, options, value, onchange) {
  const items = options.map(([key, text]) => h("option", { value: key, selected: key === value }, text));
  return h("select", { "aria-label": label, onchange: (event) => onchange(event.target.value) }, items);
}

export const checkbox = (text, checked, onchange) =>
  h("label.lp-check", {}, h("input", { type: "checkbox", checked, onchange: (e) => onchange(e.target.checked) }), text);

export const table = (name, head, rows) =>
  h(
    ".lp-scroll",
    {},
    h(
      `table.${name}`,
      {},
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          head.map((cell) => h("th", {}, cell)),
        ),
      ),
      h("tbody", {}, rows),
    ),
  );

export const cells = (...items) => items.map((item) => h("td", {}, item));

/** A cell with a number, which a narrow screen shows after its heading. */
export const amount = (heading, text) => h("td.lp-amount", { "data-heading": heading }, text);

/** The element that has the keyboard's focus. Inside a shadow root, the document would give only the host. */
export const focusedNear = (node) => node.getRootNode().activeElement ?? null;

/** Redraws `node` and gives the keyboard's focus back to the control of the same name. */
export const redraw = (node, ...children) => keepingFocus(node, () => fill(node, children));

export function keepingFocus(node, draw) {
  const name = (control) => control.getAttribute("aria-label") ?? control.textContent;
  const focused = node.contains(focusedNear(node)) ? name(focusedNear(node)) : null;
  draw();
  if (focused) [...node.querySelectorAll("button, select, input")].find((each) => name(each) === focused)?.focus();
}

export function download(filename, text, type = "text/plain") {
  const href = URL.createObjectURL(new Blob([text], { type }));
  h("a", { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
