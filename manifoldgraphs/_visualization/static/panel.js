// Rows as elements. Users' text enters the page only as text nodes, never as markup.
"use strict";

const SMALL_IMAGE = 32; // Up to this many pixels a side, an image is enlarged without blurring.
const PREVIEWED_COLUMNS = 6;
const LEAD = 40; // Characters that are kept before a match.
const PAGE = 60; // Rows that a list shows at first.

const byId = (id) => document.getElementById(id);

// An element. Children that are null or empty are left out.
function tag(name, properties, ...children) {
  const element = Object.assign(document.createElement(name), properties);
  element.append(...children.filter(Boolean));
  return element;
}

const spoken = (name) => name.replaceAll("_", " ");
const capitalized = (name) => name.charAt(0).toUpperCase() + spoken(name.slice(1));
const coefficient = (hundredths) => (hundredths / 100).toFixed(2);
const remark = (text) => tag("p", { className: "soft" }, text);
const linkButton = (text, onclick) => tag("button", { className: "link", onclick }, text);
const section = (id, title, ...children) => tag("section", { id }, tag("h2", {}, title), ...children);

function dot(color, isRinged) {
  return tag("span", { className: isRinged ? "dot ring" : "dot", style: `background:${color}` });
}

// The elements of the first few items, and a button that puts more in its own place.
function paged(items, count, makeElement, words = "Show more") {
  const elements = items.slice(0, count).map((item) => makeElement(item));
  if (items.length <= count) return elements;
  const more = linkButton(words, () => {
    const next = paged(items.slice(count), 4 * PAGE, makeElement, words);
    more.replaceWith(...next);
    next[0].focus();
  });
  return [...elements, more];
}

// The text with its first match marked. If it `isCut` to a few lines, it starts near the match.
function highlighted(text, query, isCut) {
  const match = matchIn(text, query);
  if (!match) return [text];
  const end = match.index + match[0].length;
  let lead = text.slice(0, match.index);
  if (isCut && lead.length > 2 * LEAD) lead = `…${[...lead].slice(-LEAD).join("")}`;
  return [lead, tag("mark", {}, text.slice(match.index, end)), text.slice(end)];
}

// A cell in brief, unless only all of its digits match.
function cellFor(cell, query) {
  if (matchIn(cell, query) && !matchIn(brief(cell), query)) return cell;
  return brief(cell);
}

// A row in a few lines

// The columns that match the query, and then the first few others unless the row has a text.
function preview(row, query, coloring) {
  const entries = [];
  for (const [name, cells] of DATA.columns) {
    const cell = cellFor(cells[row], query);
    const match = matchIn(cell, query);
    // The column that colours the row stands beside its dot, and a dimension tells no rows apart.
    const isWanted = !DATA.text && cells !== coloring.cells && name !== "dimension";
    if (cell === "" || !(match || isWanted)) continue;
    entries.push({ name, cell, matchedShare: match ? match[0].length / cell.length : 0 });
  }
  entries.sort((a, b) => b.matchedShare - a.matchedShare);

  const parts = [];
  for (const { name, cell } of entries.slice(0, PREVIEWED_COLUMNS)) {
    if (parts.length) parts.push(" · ");
    if (name !== "text") parts.push(`${name}: `);
    parts.push(...highlighted(cell, query, true));
  }
  return parts;
}

function answerOf(row, query) {
  if (HAS_CLASSES) return (CHECKS.has(row) ? spelled(CHECKS.get(row).given) : classOf(row)) ?? "no class";
  const value = CHECKS.get(row)?.given ?? NUMBERS.prediction?.[row] ?? "";
  return cellFor(String(value), query);
}

// Words for where a row's answer came from, and for how sure or how novel the row is.
function standing(row, measure) {
  const words = [];
  if (GIVEN.has(row)) words.push(IS_CAMPAIGN ? "given" : "labelled");
  if (MARKS.predicted?.has(row)) words.push("predicted");
  const share = NUMBERS[measure]?.[row] ?? null;
  if (share !== null && !GIVEN.has(row) && DATA.codes[row] >= 0) {
    words.push(`${percent(share)}\u00a0${measure === "novelty" ? "novel" : "sure"}`);
  }
  if (MARKS.audited?.has(row)) words.push("audited");
  if (MARKS.skipped?.has(row)) words.push("skipped");
  return words;
}

// A row's dot as the map shows it, and then what that colour stands for, its answer and its name.
function factsLine(row, { coloring, query, measure }) {
  const facts = [];
  if (coloring.cells) facts.push(`${spoken(coloring.name)} ${brief(coloring.cells[row]) || "unknown"}`);
  const answer = answerOf(row, query);
  if (answer) facts.push(tag("span", { className: "answer" }, ...highlighted(answer, query)));
  facts.push(...standing(row, coloring.name === "novelty" ? "novelty" : measure));
  return tag(
    "div",
    { className: "facts" },
    tag("span", {}, dot(coloring.colorOf(row), GIVEN.has(row)), facts[0]),
    ...facts.slice(1).map((fact) => tag("span", {}, "·\u00a0", fact)),
    tag("span", { className: "name" }, "row ", ...highlighted(DATA.names[row], query)),
  );
}

// What the other labels say of a labelled row.
function verdict(row) {
  const { given, others, support } = CHECKS.get(row);
  if (others === null) return "Not checked: no other label can confirm it";
  const answer = brief(spelled(others));
  if (!HAS_CLASSES) return `${isSuspect(row) ? "Suspect: the" : "The"} other labels suggest ${answer}`;
  if (isSuspect(row)) return `Suspect: looks like ${answer}`;
  if (others === given) return `The other labels agree (${percent(support)})`;
  return `The other labels lean to ${answer}`;
}

function thumbnail(row) {
  if (!DATA.images?.[row]) return null;
  const image = tag("img", { src: DATA.images[row], alt: "" });
  image.onload = () => image.classList.toggle("pixels", image.naturalWidth <= SMALL_IMAGE);
  return image;
}

// With `onclick`, the card is a button in a list. Without it, the card is large.
function rowCard(row, { coloring, query, onclick, note, measure = "confidence", isChecked, isOpen }) {
  const lines = [];
  const addText = (parts) => lines.push(tag("div", { className: "text", dir: "auto" }, ...parts));
  if (note) lines.push(tag("div", { className: "note" }, note));
  if (DATA.text?.[row]) addText(highlighted(DATA.text[row], query, !isOpen));
  const cells = isOpen ? [] : preview(row, query, coloring);
  if (cells.length) addText(cells);
  lines.push(factsLine(row, { coloring, query, measure }));
  if (isSuspect(row)) lines.push(tag("div", { className: "doubt" }, verdict(row)));
  else if (isChecked && CHECKS.has(row)) lines.push(tag("div", { className: "facts" }, verdict(row)));

  const contents = [thumbnail(row), tag("div", {}, ...lines)];
  if (onclick) return tag("button", { className: "row", onclick }, ...contents);
  return tag("div", { className: "row large" }, ...contents);
}

// The row that is open. In these functions, `listed` makes the card of another row, with a note.

function definitions(pairs, query) {
  if (!pairs.length) return null;
  const list = tag("dl", {});
  for (const [name, value] of pairs) {
    list.append(tag("dt", {}, name), tag("dd", { dir: "auto" }, ...highlighted(value, query)));
  }
  return list;
}

// Whether the latest model would give a row another class than the one that is stored.
function isOutvoted(row) {
  if (!DATA.latestConfidence) return false;
  return DATA.runnerUpChances[row] > Math.round(100 * DATA.latestConfidence[row]);
}

function figures(row) {
  const pairs = [];
  const rival = DATA.classes[DATA.runnersUp?.[row]];
  if (rival !== undefined) {
    const chance = DATA.runnerUpChances[row] || "under 1";
    pairs.push([isOutvoted(row) ? "Likelier now" : "Runner-up", `${rival} (${chance}%)`]);
  }
  const novelty = NUMBERS.novelty?.[row] ?? null;
  if (novelty !== null) pairs.push(["Novelty", percent(novelty)]);
  for (const [name, weight, codes] of DATA.evidence ?? []) {
    pairs.push([`From ${name}`, `${DATA.classes[codes[row]] ?? "no class"} (weight ${percent(weight)})`]);
  }
  for (const [name, codes] of DATA.guesses ?? []) {
    pairs.push([`Guess of ${name}`, DATA.classes[codes[row]] ?? "none"]);
  }
  return definitions(pairs, null);
}

// Which model the figures and reasons come from, where there is more than one that it could be.
function origin(row) {
  const sentences = [];
  if (DATA.isRefitted) {
    sentences.push("The class is the Graph's own. The labels behind it are found by the default method.");
  } else if (DATA.sources && (IS_CAMPAIGN || DATA.latestConfidence)) {
    sentences.push(`All figures are from the latest model, fitted on ${counted(GIVEN.size, "label")}.`);
    const keeper = IS_CAMPAIGN ? "campaign's result" : "stored result";
    if (isOutvoted(row)) sentences.push(`The ${keeper} keeps the class from another fit.`);
  }
  if (!sentences.length) return null;
  return tag("p", { id: "origin", className: "soft" }, sentences.join(" "));
}

function leftOut(names) {
  if (!names.length) return null;
  return remark(`The page has no room for ${names.join(", ")}.`);
}

function columnsSection(row, query) {
  const pairs = DATA.columns.map(([name, cells]) => [name, cellFor(cells[row], query)]);
  if (!pairs.length) return null;
  const properties = { id: "columns", tabIndex: 0, ariaLabel: "Columns" };
  return tag("section", properties, definitions(pairs, query), leftOut(DATA.omittedColumns));
}

function sourcesSection(row, listed) {
  if (!DATA.sources || GIVEN.has(row)) return null;
  const cards = DATA.sources[row].map((source, place) => {
    return listed(source, `Share: ${DATA.shares[row][place] || "under 1"}%`);
  });
  if (!cards.length) cards.push(remark("No label has a part in it."));
  return section("sources", `Labelled rows behind its ${HAS_CLASSES ? "class" : "value"}`, ...cards);
}

// A coefficient below zero makes no edge, but the other row's own choice may still join the two.
function directionNote(row, place) {
  const hundredths = DATA.hundredths[row][place];
  const note = `Coefficient ${coefficient(hundredths)}`;
  if (DATA.directions[row][place] === null) return `${note}. Its row is not on this page.`;
  const isJoined = DATA.joined[row][place];
  if (isJoined && hundredths < 0) return `${note}, which adds nothing to the edge between them`;
  if (isJoined) return note;
  return `${note}, ${hundredths > 0 ? "but" : "so"} no edge`;
}

function directionsSection(row, listed) {
  if (!DATA.directions?.[row].length) return null;
  const cards = DATA.directions[row].map((end, place) => {
    const note = directionNote(row, place);
    return end === null ? remark(note) : listed(end, note);
  });
  return section("directions", "Directions that it chose", ...cards);
}

function covarianceSection(row) {
  const covariance = DATA.covariances?.[DATA.covarianceOf[row]];
  if (!covariance) return null;
  const [deviations, entries] = covariance;
  const bars = deviations.map((deviation) => {
    const width = (70 * deviation) / (deviations[0] || 1);
    return tag("div", {}, tag("span", { style: `width:${width}%` }), String(deviation));
  });
  const lines = entries.map((line) => tag("tr", {}, ...line.map((entry) => tag("td", {}, String(entry)))));
  return section(
    "covariance",
    "Local covariance",
    remark("How far its neighbourhood spreads along each main axis, in standard deviations."),
    tag("div", { className: "bars" }, ...bars),
    lines.length ? tag("table", { ariaLabel: "The covariance matrix" }, ...lines) : null,
  );
}

function neighborsSection(row, listed) {
  const ends = DATA.neighbors[row];
  const cards = paged([...ends.keys()], PAGE, (place) => listed(ends[place], describeLink(row, place)));
  const degree = DATA.degrees[row];
  const missing = degree - ends.length;
  if (missing) cards.push(remark(`The page leaves out ${grouped(missing)} of its ${counted(degree, "neighbour")}.`));
  else if (!ends.length) cards.push(remark("It has none."));
  return section("neighbors", "Neighbours in the graph", ...cards, leftOut(DATA.omittedEdgeColumns));
}

function rowDetail(row, listed, { coloring, query }) {
  const parts = [rowCard(row, { coloring, query, isOpen: true, isChecked: true })];
  if (!GIVEN.has(row)) parts.push(figures(row), origin(row));
  parts.push(
    columnsSection(row, query),
    sourcesSection(row, listed),
    directionsSection(row, listed),
    covarianceSection(row),
    neighborsSection(row, listed),
  );
  return parts.filter(Boolean);
}
