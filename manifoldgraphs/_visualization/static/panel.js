// Rows as elements. Users' text enters the page only as text nodes, never as markup.
"use strict";

const SMALL_IMAGE = 32; // Up to this many pixels a side, an image is enlarged without blurring.
const PREVIEWED_COLUMNS = 6;
const LEAD = 40; // Characters that are kept before a match.
const LISTED_NEIGHBORS = 30;

function tag(name, properties, ...children) {
  const element = Object.assign(document.createElement(name), properties);
  element.append(...children.filter(Boolean));
  return element;
}

const counted = (n, one, many = `${one}s`) => `${n.toLocaleString("en")} ${n === 1 ? one : many}`;
const percent = (share) => `${Math.round(100 * share)}%`;
const capitalized = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
const dot = (color, isRinged) => tag("span", { className: isRinged ? "dot ring" : "dot", style: `background:${color}` });
const remark = (text) => tag("p", { className: "soft" }, text);
const coefficient = (hundredths) => (hundredths / 100).toFixed(2);

// The text with its first match marked. If it `isCut` to a few lines, it starts near the match.
function highlighted(text, query, isCut) {
  const at = query ? folded(text).indexOf(query) : -1;
  if (at < 0) return [text];
  const lead = isCut && at > 2 * LEAD ? `…${text.slice(at - LEAD, at).replace(/^[\udc00-\udfff]/, "")}` : text.slice(0, at);
  return [lead, tag("mark", {}, text.slice(at, at + query.length)), text.slice(at + query.length)];
}

// A cell in brief, unless only all of its digits match.
function cellFor(cell, query) {
  return query && !folded(brief(cell)).includes(query) && folded(cell).includes(query) ? cell : brief(cell);
}

// The columns that match the query, and then the first few others unless the row has a text.
function preview(row, query) {
  const cells = DATA.columns.map(([name, cells]) => [name, cellFor(cells[row], query)]).filter(([, cell]) => cell);
  const rank = ([, cell]) => (!query ? 0 : folded(cell) === query ? 2 : +folded(cell).includes(query));
  const shown = cells.filter((pair) => !DATA.text || rank(pair)).sort((a, b) => rank(b) - rank(a));
  const isNamed = DATA.text || DATA.columns.length > 1 || DATA.attributes.length;
  const parts = ([name, cell], at) => [at && " · ", isNamed && `${name}: `, ...highlighted(cell, query, true)];
  return shown.slice(0, PREVIEWED_COLUMNS).flatMap(parts);
}

function standing(row, measure) {
  const share = DATA.numbers[measure]?.[row];
  const words = [];
  if (GIVEN.has(row)) words.push(IS_CAMPAIGN ? "given" : "labelled");
  else if (MARKS.predicted?.has(row)) words.push("predicted");
  if (!GIVEN.has(row) && share != null && classOf(row) !== undefined) {
    words.push(`${percent(share)}\u00a0${measure === "novelty" ? "novel" : "sure"}`);
  }
  return [...words, ...["audited", "skipped"].filter((name) => MARKS[name]?.has(row))];
}

// What the other labels say of a labelled row.
function verdict(row) {
  const { given, others, support, isSuspect } = CHECKS.get(row);
  if (others === null) return "Not checked: no other label can confirm it";
  const answer = brief(spelled(others));
  if (support === null) return `${isSuspect ? "Suspect: the" : "The"} other labels suggest ${answer}`;
  if (isSuspect) return `Suspect: looks like ${answer}`;
  return others === given ? `The other labels agree (${percent(support)})` : `The other labels lean to ${answer}`;
}

function rowCard(row, { query, onclick, note, measure = "confidence", isChecked, isOpen } = {}) {
  const check = CHECKS.get(row);
  const answer = check ? spelled(check.given) : DATA.numbers.prediction?.[row] ?? classOf(row);
  const shown = answer == null ? (DATA.classes.length ? "no class" : "") : DATA.classes.length ? answer : cellFor(`${answer}`, query);
  const facts = tag(
    "div",
    { className: "facts" },
    tag("span", {}, dot(classColor(row), GIVEN.has(row)), tag("span", { className: "answer" }, ...highlighted(shown, query))),
    ...standing(row, measure).map((word) => tag("span", {}, `·\u00a0${word}`)),
    tag("span", { className: "name" }, "row ", ...highlighted(DATA.names[row], query)),
  );
  const onload = ({ target }) => target.classList.toggle("pixels", target.naturalWidth <= SMALL_IMAGE);
  const [text, cells] = [DATA.text?.[row], isOpen ? [] : preview(row, query)];
  return tag(
    onclick ? "button" : "div",
    { className: onclick ? "row" : "row large", onclick },
    DATA.images?.[row] && tag("img", { src: DATA.images[row], alt: "", onload }),
    tag(
      "div",
      {},
      note && tag("div", { className: "note" }, note),
      text && tag("div", { className: "text", dir: "auto" }, ...highlighted(text, query, !isOpen)),
      cells.length && tag("div", { className: "text", dir: "auto" }, ...cells),
      facts,
      check && (isChecked || check.isSuspect) && tag("div", { className: check.isSuspect ? "doubt" : "facts" }, verdict(row)),
    ),
  );
}

function definitions(pairs, query) {
  const known = pairs.filter(([, value]) => value != null);
  const entry = ([name, value]) => [tag("dt", {}, name), tag("dd", { dir: "auto" }, ...highlighted(value, query))];
  return known.length && tag("dl", {}, ...known.flatMap(entry));
}

function covarianceDetail([deviations, , entries]) {
  const bar = (value) => tag("div", {}, tag("span", { style: `width:${(70 * value) / (deviations[0] || 1)}%` }), `${value}`);
  const line = (values) => tag("tr", {}, ...values.map((value) => tag("td", {}, `${value}`)));
  return [
    remark("How far its neighbourhood spreads along each main axis, in standard deviations."),
    tag("div", { className: "bars" }, ...deviations.map(bar)),
    entries.length && tag("table", { ariaLabel: "The covariance matrix" }, ...entries.map(line)),
  ];
}

// All that is known of a row. `listed` makes the element of another row, with a note.
function rowDetail(row, listed, query) {
  const section = (id, title, ...children) => tag("section", { id }, tag("h2", {}, title), ...children);
  const isFree = !GIVEN.has(row);
  const novelty = DATA.numbers.novelty?.[row];
  const rival = DATA.classes[DATA.runnersUp?.[row]];
  const figures = [
    ["Runner-up", rival && `${rival} (${DATA.runnerUpChances[row] || "under 1"}%)`],
    ["Novelty", novelty == null ? null : percent(novelty)],
    ...(DATA.evidence ?? []).map(([name, weight, codes]) => [`From ${name}`, `${DATA.classes[codes[row]] ?? "no class"} (weight ${percent(weight)})`]),
    ...(DATA.guesses ?? []).map(([name, codes]) => [`Guess of ${name}`, DATA.classes[codes[row]] ?? "none"]),
  ];
  const columns = DATA.columns.map(([name, cells]) => [name, cellFor(cells[row], query)]);
  const parts = [
    rowCard(row, { query, isOpen: true, isChecked: true }),
    isFree && definitions(figures),
    columns.length && tag("section", { id: "columns", tabIndex: 0, ariaLabel: "Columns" }, definitions(columns, query)),
  ];
  if (DATA.sources && isFree) {
    const share = (at) => `Share: ${DATA.shares[row][at] || "under 1"}%`;
    const cards = DATA.sources[row].map((source, at) => listed(source, share(at)));
    const title = `Labelled rows behind its ${DATA.classes.length ? "class" : "value"}`;
    parts.push(section("sources", title, ...cards, !cards.length && remark("No label has a part in it.")));
  }
  if (DATA.directions?.[row].length) {
    const cards = DATA.directions[row].map((end, at) => {
      const value = DATA.hundredths[row][at];
      const note = `Coefficient ${coefficient(value)}${value < 0 ? ", so no edge" : ""}`;
      return end === null ? remark(`${note}. Its row is not on this page.`) : listed(end, note);
    });
    parts.push(section("directions", "Directions that it chose", ...cards));
  }
  const covariance = DATA.covariances?.[DATA.covarianceOf[row]];
  if (covariance) parts.push(section("covariance", "Local covariance", ...covarianceDetail(covariance)));
  const ends = DATA.neighbors[row];
  const cards = ends.slice(0, LISTED_NEIGHBORS).map((end, at) => listed(end, DATA.edges?.[row][at]));
  const rest = ends.length - cards.length;
  const last = rest ? `And ${counted(rest, "weaker one")}, marked on the map.` : !ends.length && "None on this page.";
  parts.push(section("neighbors", `${DATA.strongest ? "Strongest n" : "N"}eighbours in the graph`, ...cards, last && remark(last)));
  return parts.filter(Boolean);
}
