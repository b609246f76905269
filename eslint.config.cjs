// `make lint` installs these packages outside the source tree and names them in NODE_PATH,
// which only require() honours.
const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  { ignores: [".cache/", "bin/"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" },
  },
  {
    files: ["**/cloud*.js", "examples/*/cloud/*.js", "test/*/testdata/**/*.js", "dev/bench/function.js"],
    languageOptions: { globals: { Parse: "readonly" } },
  },
  { files: ["internal/chart/view.js", "test/clients/js/apphost.mjs"], languageOptions: { globals: globals.browser } },
];
