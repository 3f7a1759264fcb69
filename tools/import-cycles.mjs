// Fails if the JavaScript has an import cycle, counting the type imports in JSDoc comments.
// Biome's noImportCycles doesn't see those, so the graph comes from the TypeScript compiler.

import { execSync } from "node:child_process";

/** @type {Map<string, Set<string>>} For each file, the files that import it. */
const importers = new Map();
const report = execSync("tsc --listFilesOnly --explainFiles --locale en", { encoding: "utf8" });
// Each file's path is followed by indented reasons why it is in the program.
for (const [, file, reasons] of report.matchAll(/^(\S.*)((?:\r?\n .*)+)/gm)) {
  const found = reasons.matchAll(/Imported via .*? from file '(.*?)'/g);
  if (!file.includes("node_modules/"))
    importers.set(file, new Set(Array.from(found, (match) => match[1])));
}
if (![...importers.values()].some((files) => files.size)) {
  throw new Error("Found no imports. Has the format of tsc --explainFiles changed?");
}

const visited = new Set();

/** @type {(file: string, chain: string[]) => void} `file` imports the first file of `chain`. */
function visit(file, chain) {
  if (chain.includes(file)) {
    const cycle = [file, ...chain.slice(0, chain.indexOf(file) + 1)];
    console.error(`Import cycle: ${cycle.join(" -> ")}`);
    process.exitCode = 1;
  } else if (!visited.has(file)) {
    visited.add(file);
    for (const importer of importers.get(file) ?? []) visit(importer, [file, ...chain]);
  }
}

for (const file of importers.keys()) visit(file, []);
