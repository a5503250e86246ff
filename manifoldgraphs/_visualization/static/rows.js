// The page's data, and the questions that are asked of it. A row is its position in these lists.
"use strict";

const DATA = JSON.parse(document.getElementById("contents").textContent);
const ALL = DATA.names.map((_, row) => row);
const GIVEN = new Set(DATA.labeled);
// Each label, the most doubtful first, with the answer that the other labels give for its row.
const CHECKS = new Map(
  DATA.checks.map(([row, given, others, support], rank) => [row, { given, others, support, isSuspect: rank < DATA.suspects }]),
);
const IS_CAMPAIGN = "audited" in DATA.marks;
const MARKS = {
  given: GIVEN,
  ...(IS_CAMPAIGN && {
    predicted: new Set(ALL.filter((row) => !GIVEN.has(row) && DATA.codes[row] >= 0)),
    audited: new Set(DATA.marks.audited),
    skipped: new Set(DATA.marks.skipped),
  }),
};

const isNumber = (cell) => /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(cell);
const classOf = (row) => DATA.classes[DATA.codes[row]];
// A label or an answer is a class's code, or else a number.
const spelled = (answer) => (DATA.numbers.prediction ? answer : DATA.classes[answer]);

// The CSV has every digit, but few are worth reading.
function brief(cell) {
  const isLong = /\.\d{5}/.test(cell) && isNumber(cell);
  return isLong ? String(Number(Math.abs(cell) < 1e3 ? (+cell).toPrecision(5) : (+cell).toFixed(2))) : String(cell);
}

// Lists

const labelsAmong = (rows) => [...CHECKS.keys()].filter(Set.prototype.has, new Set(rows));

// The lists beside the map. Each picks and orders some of the rows that pass the filters.
const LISTS = {
  rows: { title: "Rows", pick: (rows) => rows },
  ...(DATA.numbers.confidence && {
    unsure: { title: "Least sure", pick: (rows) => lowestFirst(rows, DATA.numbers.confidence, 1) },
  }),
  ...(DATA.numbers.novelty && {
    novel: { title: "Most novel", pick: (rows) => lowestFirst(rows, DATA.numbers.novelty, -1) },
  }),
  ...(GIVEN.size && {
    labels: { title: "Labels", pick: (rows) => (CHECKS.size ? labelsAmong(rows) : rows.filter((row) => GIVEN.has(row))) },
  }),
  ...(CHECKS.size && {
    suspects: { title: "Suspect labels", pick: (rows) => labelsAmong(rows).filter((row) => CHECKS.get(row).isSuspect) },
  }),
};

function lowestFirst(rows, values, sign) {
  const free = rows.filter((row) => !GIVEN.has(row) && values[row] !== null);
  return free.sort((a, b) => sign * (values[a] - values[b]));
}

function select({ code, mark, lassoed, group, query, list }) {
  let rows = lassoed ?? DATA.groups[group] ?? ALL;
  if (code !== null) rows = rows.filter((row) => DATA.codes[row] === code);
  if (mark !== null) rows = rows.filter((row) => MARKS[mark].has(row));
  rows = query ? search(rows, query) : rows;
  // A group keeps its own order, from its most typical row to its least.
  return list === "novel" && group !== null ? rows : LISTS[list].pick(rows);
}

// Search

// Lower case with every letter in its place, which plain lowering does not keep for "İ".
const folded = (text) => text.replaceAll("İ", "i").toLowerCase().replaceAll("ς", "σ");

let searchable = null;

// A row of that very name comes first, and then those with a whole cell or class that matches.
function search(rows, query) {
  searchable ??= ALL.map((row) => {
    const cells = [DATA.numbers.prediction?.[row] ?? "", ...DATA.columns.map(([, cells]) => cells[row])];
    const words = new Set([DATA.names[row], classOf(row), DATA.text?.[row], ...cells, ...cells.map(brief)]);
    return folded(`\n${[...words].join("\n")}\n`);
  });
  const [ranks, whole] = [[[], [], []], `\n${query}\n`];
  for (const row of rows) {
    const words = searchable[row];
    if (words.includes(query)) ranks[words.startsWith(whole) ? 0 : words.includes(whole) ? 1 : 2].push(row);
  }
  return ranks.flat();
}

// Colours

const DARK = matchMedia("(prefers-color-scheme: dark)");
const grey = () => (DARK.matches ? "#5a6470" : "#bbbbbb");
const lightened = new Map();

// On a dark page, black turns white, and other dark colours are lightened until they show.
function themed(color) {
  if (!color || !DARK.matches) return color ?? grey();
  if (!lightened.has(color)) {
    const rgb = color.match(/\w\w/g).map((pair) => parseInt(pair, 16));
    const light = (0.3 * rgb[0] + 0.59 * rgb[1] + 0.11 * rgb[2]) / 255;
    const white = light ? Math.max((0.4 - light) / (1 - light), 0) : 0.95;
    lightened.set(color, `rgb(${rgb.map((level) => Math.round(level + white * (255 - level)))})`);
  }
  return lightened.get(color);
}

const classColor = (row) => themed(DATA.classes.length ? DATA.colors[DATA.codes[row]] : DATA.palettes[1][0]);

function byNumber(name) {
  const [values, shades] = [DATA.numbers[name], DATA.shades[name]];
  const ends = [Math.min, Math.max].map((pick) => values.filter((value) => value !== null).reduce((a, b) => pick(a, b)));
  const [low, high] = { confidence: [Math.min(ends[0], 0.5), 1], novelty: [0, 1] }[name] ?? ends;
  const scale = (shades.length - 1) / (high - low || 1);
  const paint = (row) => themed(values[row] === null ? null : shades[Math.round((values[row] - low) * scale)]);
  return { name, paint, limits: [low, high], shades };
}

// An attribute with a few values, such as a node's decision set, can colour the map.
function byAttribute([name, cells]) {
  if (!DATA.attributes.includes(name)) return [];
  const values = [...new Set(cells)].filter(Boolean).sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  const colors = DATA.palettes[values.length] ?? (name === "decision_set" && values.map((_, at) => DATA.palettes[10][at % 10]));
  if (values.length < 2 || !colors || values.length === ALL.length) return [];
  return { name, paint: (row) => themed(colors[values.indexOf(cells[row])]), values, colors };
}

const BY_CLASS = { name: "class", paint: classColor };
const COLORINGS = [
  ...(DATA.classes.length ? [BY_CLASS] : []),
  ...Object.keys(DATA.numbers).map(byNumber),
  ...DATA.columns.flatMap(byAttribute).slice(0, 3),
];

// Download

function csvCell(value) {
  let cell = String(value ?? "");
  // A spreadsheet would run such a cell as a formula. A leading apostrophe keeps it text.
  if (/^(\s*[=+\-@]|[\t\r])/.test(cell) && !isNumber(cell)) cell = `'${cell}`;
  return /[",;\t\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell;
}

function csvOf(rows) {
  const listed = ([name, cells]) => [name, (row) => cells[row]];
  const flags = (name, marked) => [name, (row) => (marked.has(row) ? "True" : "False")];
  const columns = [["row", (row) => DATA.names[row]]];
  if (DATA.classes.length) columns.push(["prediction", classOf]);
  columns.push(...Object.entries(DATA.numbers).map(listed));
  if (GIVEN.size) columns.push(flags("labeled", GIVEN));
  if (IS_CAMPAIGN) {
    columns.push(["source", (row) => ["given", "predicted"].find((name) => MARKS[name].has(row))]);
    columns.push(flags("audited", MARKS.audited), flags("skipped", MARKS.skipped));
  }
  if (rows.some((row) => CHECKS.get(row)?.isSuspect)) {
    columns.push(["given", (row) => spelled(CHECKS.get(row)?.given)]);
    columns.push(["proposed", (row) => (CHECKS.get(row)?.isSuspect ? spelled(CHECKS.get(row).others) : "")]);
  }
  if (DATA.text) columns.push(listed(["text", DATA.text]));
  columns.push(...DATA.columns.map(listed));
  const header = columns.map(([name]) => name);
  const lines = [header, ...rows.map((row) => columns.map(([, cellOf]) => cellOf(row)))];
  return lines.map((cells) => `${cells.map(csvCell).join(",")}\r\n`).join("");
}

function download(rows) {
  // Without the byte order mark, Excel does not read the file as UTF-8.
  const file = new Blob(["\ufeff", csvOf(rows)], { type: "text/csv" });
  const link = document.createElement("a");
  Object.assign(link, { href: URL.createObjectURL(file), download: "selection.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
