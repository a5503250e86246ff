// The ways to colour rows and edges. The map, the lists and the key all ask the same colouring.
//
// A colouring has a `name`, and gives the `colorOf` a row or an edge. It has either `categories`
// or a `scale`. One that comes from a column also has that column's `cells`.
"use strict";

const MOST_NUMBERED_CATEGORIES = 30; // More different whole numbers are likelier to be counts.
const MOST_CATEGORIES = 200; // More different texts are likelier to be names or notes.
const NUMBERED_SETS = ["manifold", "subspace", "decision_set"]; // These are categories, however many.
const DARK = matchMedia("(prefers-color-scheme: dark)");

const lightenedColors = new Map();

// On a dark page, black turns white, and other dark colours are lightened until they show.
function lightened(color) {
  const levels = color.match(/\w\w/g).map((pair) => parseInt(pair, 16));
  const brightness = (0.3 * levels[0] + 0.59 * levels[1] + 0.11 * levels[2]) / 255;
  let white = 0.95;
  if (brightness > 0) white = Math.max((0.4 - brightness) / (1 - brightness), 0);
  return `rgb(${levels.map((level) => Math.round(level + white * (255 - level)))})`;
}

// A colour as the theme shows it. No colour at all is grey.
function themed(color) {
  if (!DARK.matches) return color ?? "#bbbbbb";
  if (!color) return "#5a6470";
  if (!lightenedColors.has(color)) lightenedColors.set(color, lightened(color));
  return lightenedColors.get(color);
}

// `codes` says which of the `names` each row has, with -1 for none.
function byCategory(name, names, codes, colors) {
  return {
    name,
    categories: { names, codes, colors },
    colorOf: (index) => themed(colors[codes[index]]),
  };
}

function byNumber(name, values, { low, high, shades, format }) {
  const shadesPerUnit = (shades.length - 1) / (high - low || 1);
  const colorOf = (index) => {
    if (values[index] === null) return themed(null);
    return themed(shades[Math.round((values[index] - low) * shadesPerUnit)]);
  };
  return { name, scale: { low, high, shades, format }, colorOf };
}

// The scale from the least of some values to the greatest.
function scaleOf(values) {
  const known = values.filter((value) => value !== null);
  return {
    low: known.reduce((a, b) => Math.min(a, b), Infinity),
    high: known.reduce((a, b) => Math.max(a, b), -Infinity),
    shades: DATA.shades.other,
    format: (end) => String(Math.abs(end) < 1000 ? Number(end.toPrecision(3)) : Math.round(end)),
  };
}

function byPredictedNumber(name) {
  const scale = scaleOf(NUMBERS[name]);
  if (name === "prediction") return byNumber(name, NUMBERS[name], scale);
  const low = name === "confidence" ? Math.min(scale.low, 0.5) : 0;
  return byNumber(name, NUMBERS[name], { low, high: 1, shades: DATA.shades[name], format: percent });
}

// A column's different cells. The search stops once it has more than `most`.
function distinctCells(cells, most = Infinity) {
  const distinct = new Set();
  for (const cell of cells) {
    if (cell !== "") distinct.add(cell);
    if (distinct.size > most) break;
  }
  return [...distinct];
}

function isMeasurement(name, cells) {
  const values = distinctCells(cells, MOST_CATEGORIES);
  const numbers = values.filter((value) => !/^-?inf$/.test(value));
  if (NUMBERED_SETS.includes(name) || !numbers.every(isNumber)) return false;
  return numbers.length > MOST_NUMBERED_CATEGORIES || numbers.some((value) => value % 1 !== 0);
}

// Whether a column's colours would say something, as those of names or of free text would not.
function canColor(name, cells) {
  const count = distinctCells(cells, MOST_CATEGORIES).length;
  if (count === 0) return false;
  if (NUMBERED_SETS.includes(name) || isMeasurement(name, cells)) return true;
  return count <= MOST_CATEGORIES && count < cells.length;
}

function byColumn(name, cells) {
  if (isMeasurement(name, cells)) {
    const values = cells.map((cell) => (isNumber(cell) ? Number(cell) : null));
    return { ...byNumber(name, values, scaleOf(values)), cells };
  }
  const names = distinctCells(cells);
  if (names.every(isNumber)) names.sort((a, b) => a - b);
  else names.sort(new Intl.Collator("en", { numeric: true }).compare);
  const codeOf = new Map(names.map((value, code) => [value, code]));
  const codes = cells.map((cell) => codeOf.get(cell) ?? -1);
  const palette = DATA.palettes.find((colors) => colors.length >= names.length) ?? DATA.palettes.at(-1);
  const colors = names.map((_, code) => palette[code % palette.length]);
  return { ...byCategory(name, names, codes, colors), cells };
}

const BY_CLASS = byCategory("class", DATA.classes, DATA.codes, DATA.colors);

// For each name in a menu, the function that makes its colouring.
const ROW_COLORINGS = new Map();
if (HAS_CLASSES) ROW_COLORINGS.set("class", () => BY_CLASS);
for (const name of Object.keys(NUMBERS)) ROW_COLORINGS.set(name, () => byPredictedNumber(name));
if (!ROW_COLORINGS.size) {
  ROW_COLORINGS.set("nothing", () => ({ name: "nothing", colorOf: () => themed(DATA.palettes[0][0]) }));
}
// The prefix keeps a user's column, which may be called "class", apart from the page's own.
for (const [name, cells] of DATA.columns) {
  const key = `column:${name}`;
  if (key === DATA.color || canColor(name, cells)) ROW_COLORINGS.set(key, () => byColumn(name, cells));
}

const EDGE_COLORINGS = new Map();
for (const [name, cells] of DATA.edgeColumns) {
  if (canColor(name, cells)) EDGE_COLORINGS.set(`column:${name}`, () => byColumn(name, cells));
}

// The colouring whose categories can be picked. Under a scale, those are still the classes.
function groupingOf(coloring) {
  return coloring.categories ? coloring : BY_CLASS;
}
