// @ts-check
// A checkbox for each function that the server was started with. One that is ticked is among the preset's plugins.
/** @import { Form } from "./preset-editor.js" */
import { checkbox, h } from "../viewer/dom.js";
import { installedPlugins } from "./fields.js";

/** @type {(form: Form) => [string, import("./fields.js").Schema][]} */
export const offeredRules = (form) => [...installedPlugins(form)].filter(([, schema]) => schema.offered);

/** @param {Form} form */
export function pythonRules(form) {
  /** @returns {{name?: string, enabled?: boolean}[]} */
  const plugins = () => [form.rules.get(["plugins"]) ?? []].flat();
  return offeredRules(form).map(([name, { description }]) => {
    const isOn = plugins().some((each) => each?.name === name && each.enabled !== false);
    const box = checkbox(name, isOn, (/** @type {boolean} */ on) => {
      const listed = [...plugins().filter((each) => each?.name !== name), ...(on ? [{ name }] : [])];
      form.rules.set(["plugins"], listed.length ? listed : undefined, { byControl: true });
    });
    return h("div", {}, box, description && h("p.lp-help", {}, description));
  });
}
