// The page's data, and the questions that are asked of it. A row is its position in these lists.
"use strict";

const DATA = JSON.parse(document.getElementById("contents").textContent);
const ALL = DATA.names.map((_, row) => row);
const GIVEN = new Map(DATA.labeled.map((row, at) => [row, DATA.given?.[at]]));
const PROPOSED = new Map(DATA.suspects);
const GREY = "#bbbbbb";
const PLAIN = "#0072b2"; // For a graph that has no classes.

const isNumber = (cell) => /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(cell);
const classOf = (row) => DATA.classes[DATA.codes[row]];
const classColor = (row) => DATA.colors[DATA.codes[row]] ?? (DATA.classes.length ? GREY : PLAIN);

// The lists beside the map. Each picks and orders some of the rows that pass the filters.
const LISTS = {
  rows: { title: "Rows", pick: (rows) => rows },
  ...(DATA.numbers.confidence && {
    unsure: { title: "Least sure", pick: (rows) => lowest(rows, DATA.numbers.confidence, 1) },
  }),
  ...(DATA.numbers.novelty && {
    novel: { title: "Most novel", pick: (rows) => lowest(rows, DATA.numbers.novelty, -1) },
  }),
  ...(DATA.given && {
    suspects: {
      title: "Suspect labels",
      pick: (rows) => [...PROPOSED.keys()].filter(Set.prototype.has, new Set(rows)),
    },
  }),
};

function lowest(rows, values, sign) {
  const free = rows.filter((row) => !GIVEN.has(row) && values[row] !== null);
  return free.sort((a, b) => sign * (values[a] - values[b])).slice(0, DATA.listed);
}

let searchable = null;

function search(rows, query) {
  searchable ??= ALL.map((row) => {
    const words = DATA.columns.map(([, cells]) => cells[row]).filter((cell) => !isNumber(cell));
    return [DATA.names[row], DATA.text?.[row] ?? "", ...words].join("\n").toLowerCase();
  });
  const isNamed = (row) => DATA.names[row].toLowerCase() === query;
  const found = rows.filter((row) => searchable[row].includes(query));
  return [...found.filter(isNamed), ...found.filter((row) => !isNamed(row))];
}

function select({ code, lassoed, query, list }) {
  let rows = lassoed ?? ALL;
  if (code !== null) rows = rows.filter((row) => DATA.codes[row] === code);
  return LISTS[list].pick(query ? search(rows, query) : rows);
}

// The ends of a colour bar.
function limitsOf(name) {
  const values = DATA.numbers[name].filter((value) => value !== null);
  const low = values.reduce((a, b) => Math.min(a, b), Infinity);
  const high = values.reduce((a, b) => Math.max(a, b), -Infinity);
  return { confidence: [Math.min(low, 0.5), 1], novelty: [0, 1] }[name] ?? [low, high];
}

function painter(coloring) {
  if (coloring === "class") return classColor;
  const [values, shades] = [DATA.numbers[coloring], DATA.shades[coloring]];
  const [low, high] = limitsOf(coloring);
  const scale = (shades.length - 1) / (high - low || 1);
  return (row) => (values[row] === null ? GREY : shades[Math.round((values[row] - low) * scale)]);
}
