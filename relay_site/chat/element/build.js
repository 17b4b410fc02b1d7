// Bundles the element and its libraries into ../bundle/. With --check, it only compares.

import { readFileSync, writeFileSync } from "node:fs";
import { build, transform } from "esbuild";

process.chdir(import.meta.dirname);
const read = (path) => readFileSync(path, "utf8");
const libraries = Object.entries(JSON.parse(read("package.json")).dependencies);
const target = ["chrome123", "firefox135", "safari18.4"];

const cssAsText = {
  name: "css-as-text",
  setup: (bundler) =>
    bundler.onLoad({ filter: /\.css$/ }, async ({ path }) => {
      const { code } = await transform(read(path), { loader: "css", minify: true, target });
      return { contents: code, loader: "text" };
    }),
};

const names = libraries.map((library) => library.join(" ")).join(", ");
const { outputFiles } = await build({
  absWorkingDir: import.meta.dirname,
  entryPoints: ["relay-chat.js"],
  bundle: true,
  minify: true,
  format: "esm",
  charset: "utf8",
  target,
  write: false,
  legalComments: "none",
  banner: { js: `/*! <relay-chat>, built by \`make chat\`. It includes ${names}: see LICENSES.txt beside this file. */` },
  plugins: [cssAsText],
});

const files = {
  "../bundle/relay-chat.js": outputFiles[0].text,
  "../bundle/LICENSES.txt": libraries
    .map(([name, version]) => `===== ${name} ${version} =====\n\n${read(`node_modules/${name}/LICENSE`).trim()}\n`)
    .join("\n"),
};
for (const [path, text] of Object.entries(files)) {
  if (!process.argv.includes("--check")) writeFileSync(path, text);
  else if (read(path) !== text) throw new Error(`${path} is out of date. Run \`make chat\`.`);
}
