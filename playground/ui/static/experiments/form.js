// @ts-check
// What is typed in the Experiments tab, and the request that it stands for.
/** @import { Problem } from "../problems.js" */

/** @typedef {Record<keyof typeof FIELDS, string>} Form */

/** Each field's label and placeholder. */
export const FIELDS = {
  seeds: ["Seeds", "20, or 1 for each row"],
  count: ["Phrases to count", "Those of your rules, or: cat, dog"],
  key: ["Setting to sweep", "None. Pick one, or type its key"],
  values: ["Its values", '-4, 0, 4 or ["Hi, you", "Bye"]'],
  label: ["Column of right answers", "None"],
  fields: ["JSON fields to score", "Such as: name, order.id=column"],
};

/** @type {Form} */
export const EMPTY_FORM = { seeds: "", count: "", key: "", values: "", label: "", fields: "" };

/**
 * The fields that mean something. No other is shown or sent.
 * @type {(form: Form, hasRows: boolean) => string[]}
 */
export const fieldsInUse = (form, hasRows) => [
  "seeds",
  "count",
  "key",
  ...(form.key.trim() ? ["values"] : []),
  ...(hasRows ? ["label", "fields"] : []),
];

/**
 * Items with commas or line breaks between them. One in double quotes may hold a comma.
 * @type {(text: string) => string[]}
 */
export const itemsOf = (text) =>
  [...text.matchAll(/[^\S\n]*(?:"([^"\n]+)"[^\S\n]*(?=[,\n]|$)|([^,\n]+))/g)]
    .map(([, quoted, plain]) => quoted ?? plain.trim())
    .filter(Boolean);

/**
 * @param {Form} form
 * @param {boolean} hasRows
 */
export const requestOf = (form, hasRows) => ({
  seeds: form.seeds,
  count: itemsOf(form.count),
  sweep: form.key.trim() && `${form.key}=${form.values}`,
  label: hasRows ? form.label : "",
  fields: hasRows ? itemsOf(form.fields) : [],
});

/**
 * A fault in the request, under the label of the control that it is in.
 * @param {Problem} problem
 * @returns {Problem}
 */
export function labelled([field, message]) {
  const whole = field ? `${field}: ${message}` : message;
  const [, key = "", rest] = /^(\w+)(?:\[\d+\])?: (.*)/s.exec(whole) ?? [];
  const label = Object.entries({ ...FIELDS, sweep: FIELDS.key, data: ["Rows"] }).find(([name]) => name === key)?.[1][0];
  return label ? ["", `${label}: ${rest}`] : [field, message];
}
