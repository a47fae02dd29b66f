// Lints the tests, and the scripts that tsconfig.json lists. Each of those begins with `// @ts-check`, which has tsc check its types.
import js from "@eslint/js";
import globals from "globals";
import types from "./tsconfig.json" with { type: "json" };

export default [
  { ignores: ["**/*", "!**/", ".*/", "node_modules/", "!tests/**/*.js", ...types.files.map((file) => `!${file}`)] },
  { ...js.configs.recommended, languageOptions: { globals: globals.browser } },
];
