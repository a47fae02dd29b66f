// @ts-check
// A button that opens a menu, and a row of buttons of which one is chosen.
import { button, h } from "./dom.js";
import { placeBeside } from "./terms.js";

/** @typedef {[text: string, action: () => unknown]} MenuItem */

/**
 * @param {string} text
 * @param {() => (MenuItem | false | null | undefined)[]} items Asked for each time that it opens.
 * @param {Record<string, unknown>} [attributes]
 * @returns {HTMLButtonElement}
 */
export function menuButton(text, items, attributes = {}) {
  /** @type {HTMLButtonElement} */
  const owner = button(text, open, { "aria-haspopup": "menu", ...attributes });

  function open() {
    /** @type {HTMLElement[]} */
    const entries = items().flatMap((item) =>
      item ? [button(item[0], () => choose(item[1]), { role: "menuitem" })] : [],
    );
    /** @type {HTMLElement} */
    const menu = h(".lp-menu", { popover: "auto", role: "menu" }, entries);
    /** @param {() => unknown} action */
    const choose = (action) => {
      menu.hidePopover();
      action();
    };
    menu.ontoggle = ({ newState }) => newState === "closed" && menu.remove();
    menu.onkeydown = (event) => {
      const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (event.key === "Tab") menu.hidePopover();
      if (!by) return;
      event.preventDefault();
      entries.at((entries.findIndex((entry) => entry === event.target) + by) % entries.length)?.focus();
    };
    owner.after(menu);
    menu.showPopover();
    placeBeside(menu, owner);
    entries[0]?.focus();
  }

  return owner;
}

/**
 * @param {string} label
 * @param {Record<string, string>} titles By key.
 * @param {(key: string) => void} onchoose
 * @returns {{node: HTMLElement, show: (key: string, hidden?: string[]) => void}}
 */
export function tabList(label, titles, onchoose) {
  const keys = Object.keys(titles);
  /** @type {HTMLButtonElement[]} */
  const tabs = keys.map((key) => button(titles[key], () => onchoose(key), { role: "tab", "data-tab": key }));
  /** @type {HTMLElement} */
  const node = h(".lp-tabs", { role: "tablist", "aria-label": label }, tabs);
  node.onkeydown = (event) => {
    const by = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
    if (!by) return;
    event.stopPropagation();
    const shown = tabs.filter((tab) => tab.checkVisibility());
    shown.at((shown.findIndex((tab) => tab === event.target) + by) % shown.length)?.focus();
  };
  return {
    node,
    show: (key, hidden = []) =>
      keys.forEach((own, at) =>
        Object.assign(tabs[at], { ariaSelected: `${own === key}`, hidden: hidden.includes(own) }),
      ),
  };
}
