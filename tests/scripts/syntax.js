// Stands in for the server's YAML: lines of comment, and then one line of JSON.

const isComment = (line) => line.startsWith("#");

export const syntax = {
  parse: async (text) => JSON.parse(text.split("\n").findLast((line) => !isComment(line)) || "{}"),
  write: async (preset, text) => [...text.split("\n").filter(isComment), JSON.stringify(preset)].join("\n"),
};
