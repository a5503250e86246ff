// The page's data, and the questions that are asked of it. A row is its position in these lists.
"use strict";

const DATA = JSON.parse(document.getElementById("contents").textContent);
const ALL = DATA.names.map((_, row) => row);
const GIVEN = new Set(DATA.labeled);
const HAS_CLASSES = DATA.classes.length > 0;
const IS_CAMPAIGN = "audited" in DATA.marks;

// A stored class may come from an earlier fit. All figures on the page come from the latest one.
const NUMBERS = { ...DATA.numbers };
if (DATA.latestConfidence) NUMBERS.confidence = DATA.latestConfidence;

// Each label, the most doubtful first, with the answer that the other labels give for its row.
const CHECKS = new Map();
DATA.checks.forEach(([row, given, others, support], rank) => {
  CHECKS.set(row, { given, others, support, isSuspect: rank < DATA.suspects });
});

const MARKS = { given: GIVEN };
if (IS_CAMPAIGN) {
  MARKS.predicted = new Set(ALL.filter((row) => !GIVEN.has(row) && DATA.codes[row] >= 0));
  MARKS.audited = new Set(DATA.marks.audited);
  MARKS.skipped = new Set(DATA.marks.skipped);
}

const classOf = (row) => DATA.classes[DATA.codes[row]];
const isSuspect = (row) => CHECKS.has(row) && CHECKS.get(row).isSuspect;

// A label or an answer is a class's code, or else a number.
const spelled = (answer) => (HAS_CLASSES ? DATA.classes[answer] : answer);

// Words and numbers

const isNumber = (cell) => /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(cell);
const percent = (share) => `${Math.round(100 * share)}%`;
const grouped = (count) => count.toLocaleString("en");
const counted = (count, one, many = `${one}s`) => `${grouped(count)} ${count === 1 ? one : many}`;

// The CSV has every digit, but few are worth reading.
function brief(cell) {
  const isLong = /\.\d{5}/.test(cell) && isNumber(cell);
  if (!isLong) return String(cell);
  const number = Number(cell);
  const rounded = Math.abs(number) < 1000 ? number.toPrecision(5) : number.toFixed(2);
  return String(Number(rounded));
}

// Edges

// Where each of some runs begins if they are laid end to end, and where the last one ends.
function starts(lengths) {
  const found = [0];
  for (const length of lengths) found.push(found.at(-1) + length);
  return found;
}

// A link is a row with one of its neighbours. It has one edge, unless the graph is directed or
// has parallel edges. Links are numbered row by row, and edges link by link.
const FIRST_LINK = starts(DATA.neighbors.map((ends) => ends.length));
const FIRST_EDGE = DATA.edgeCounts ? starts(DATA.edgeCounts) : null;

function firstEdge(link) {
  return FIRST_EDGE ? FIRST_EDGE[link] : link;
}

// The attributes of every edge between a row and the neighbour at some place in its list.
function describeLink(row, place) {
  const link = FIRST_LINK[row] + place;
  const texts = [];
  for (let edge = firstEdge(link); edge < firstEdge(link + 1); edge++) {
    const known = DATA.edgeColumns.filter(([, cells]) => cells[edge] !== "");
    const attributes = known.map(([name, cells]) => `${name} ${cells[edge]}`).join(", ");
    texts.push(`${DATA.arrows[edge] ?? ""} ${attributes}`.trim());
  }
  return texts.join("; ");
}

// Lists

// The unlabelled rows that have a value, in rising order if `sign` is 1 and falling if it is -1.
function sortedBy(rows, values, sign) {
  const unlabeled = rows.filter((row) => !GIVEN.has(row) && values[row] !== null);
  return unlabeled.sort((a, b) => sign * (values[a] - values[b]));
}

function labelsAmong(rows) {
  const wanted = new Set(rows);
  const labels = CHECKS.size ? CHECKS.keys() : GIVEN;
  return [...labels].filter((row) => wanted.has(row));
}

// The lists beside the map. Each picks and orders some of the rows that pass the filters.
const LISTS = { rows: { title: "Rows", pick: (rows) => rows } };
if (NUMBERS.confidence) {
  LISTS.unsure = { title: "Least sure", pick: (rows) => sortedBy(rows, NUMBERS.confidence, 1) };
}
if (NUMBERS.novelty) {
  LISTS.novel = { title: "Most novel", pick: (rows) => sortedBy(rows, NUMBERS.novelty, -1) };
}
if (GIVEN.size) {
  LISTS.labels = { title: "Labels", pick: labelsAmong };
}
if (CHECKS.size) {
  LISTS.suspects = { title: "Suspect labels", pick: (rows) => labelsAmong(rows).filter(isSuspect) };
}

// The rows of a list that pass the search and every filter. A filter holds a Set of `rows`.
function select({ filters, query, list }) {
  // A group of novel rows keeps its own order, from its most typical row to its least.
  const group = filters.get("group");
  let rows = group ? [...group.rows] : ALL;
  for (const filter of filters.values()) rows = rows.filter((row) => filter.rows.has(row));
  if (query) rows = search(rows, query);
  if (group && list === "novel") return rows;
  return LISTS[list].pick(rows);
}

// Search

// Lower case without accents. Every letter keeps its place, so that a match can be marked.
function folded(text) {
  const plain = text.replace(/[À-ž]/g, (letter) => letter.normalize("NFD")[0]);
  return plain.toLowerCase().replaceAll("ς", "σ");
}

// What was typed, as a pattern for folded text. Between two words, spaces, underscores and
// hyphens stand for each other, so that "top up" finds the class top_up.
function readQuery(typed) {
  const text = typed.trim();
  if (!text) return null;
  const literal = folded(text).replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const source = literal.replace(/([^\s_-])[\s_-]+(?=[^\s_-])/g, "$1[\\s_-]+");
  return { text, anywhere: new RegExp(source), wholeCell: new RegExp(`\0${source}\0`) };
}

function matchIn(text, query) {
  return query ? query.anywhere.exec(folded(text)) : null;
}

// A row's name, and then all else that can be found in it, each between two null characters.
function searchableText(row) {
  const cells = DATA.columns.map(([, cells]) => cells[row]);
  cells.push(NUMBERS.prediction?.[row] ?? "");
  const words = [DATA.names[row], classOf(row), DATA.text?.[row], ...cells, ...cells.map(brief)];
  return folded(`\0${[...new Set(words)].join("\0")}\0`);
}

let searchableTexts = null;

// A row of that very name comes first, and then those with a whole cell or class that matches.
function search(rows, query) {
  searchableTexts ??= ALL.map(searchableText);
  const byName = [];
  const byWholeCell = [];
  const byPart = [];
  for (const row of rows) {
    if (!query.anywhere.test(searchableTexts[row])) continue;
    const start = searchableTexts[row].search(query.wholeCell);
    if (start === 0) byName.push(row);
    else if (start > 0) byWholeCell.push(row);
    else byPart.push(row);
  }
  return [...byName, ...byWholeCell, ...byPart];
}

// Download

function csvCell(value) {
  let cell = String(value ?? "");
  // A spreadsheet would run such a cell as a formula. A leading apostrophe keeps it text.
  if (/^(\s*[=+\-@]|[\t\r])/.test(cell) && !isNumber(cell)) cell = `'${cell}`;
  if (/[",;\t\r\n]/.test(cell)) cell = `"${cell.replaceAll('"', '""')}"`;
  return cell;
}

// The file's columns: for each heading, the function that gives a row's cell.
function csvColumns(rows) {
  const columns = new Map();
  const addCells = (name, cells) => columns.set(name, (row) => cells[row]);
  const addFlags = (name, marked) => columns.set(name, (row) => (marked.has(row) ? "True" : "False"));

  addCells("row", DATA.names);
  if (HAS_CLASSES) columns.set("prediction", classOf);
  for (const [name, values] of Object.entries(DATA.numbers)) addCells(name, values);
  if (DATA.latestConfidence) addCells("latest_confidence", DATA.latestConfidence);
  if (GIVEN.size) addFlags("labeled", GIVEN);
  if (IS_CAMPAIGN) {
    columns.set("source", (row) => ["given", "predicted"].find((name) => MARKS[name].has(row)));
    addFlags("audited", MARKS.audited);
    addFlags("skipped", MARKS.skipped);
  }
  if (rows.some(isSuspect)) {
    columns.set("given", (row) => spelled(CHECKS.get(row)?.given));
    columns.set("proposed", (row) => (isSuspect(row) ? spelled(CHECKS.get(row).others) : ""));
  }
  if (DATA.text) addCells("text", DATA.text);
  for (const [name, cells] of DATA.columns) addCells(name, cells);
  return columns;
}

function download(rows) {
  const columns = csvColumns(rows);
  const readers = [...columns.values()];
  const table = [[...columns.keys()], ...rows.map((row) => readers.map((read) => read(row)))];
  const text = table.map((cells) => `${cells.map(csvCell).join(",")}\r\n`).join("");
  // Without the byte order mark, Excel does not read the file as UTF-8.
  const file = new Blob(["\ufeff", text], { type: "text/csv" });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(file);
  link.download = "selection.csv";
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
