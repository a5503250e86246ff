// Rows as elements. Users' text enters the page only as text nodes, never as markup.
"use strict";

const SMALL_IMAGE = 32; // Up to this many pixels a side, an image is enlarged without blurring.
const PREVIEWED_COLUMNS = 6;

function tag(name, properties, ...children) {
  const element = Object.assign(document.createElement(name), properties);
  element.append(...children.filter(Boolean));
  return element;
}

const counted = (n, one, many = `${one}s`) => `${n.toLocaleString("en")} ${n === 1 ? one : many}`;
const percent = (share) => `${Math.round(100 * share)}%`;
const dot = (color, isRinged) => tag("span", { className: isRinged ? "dot ring" : "dot", style: `background:${color}` });

// The CSV has every digit, but few are worth reading.
function brief(cell) {
  const isLong = isNumber(cell) && /\.\d{5}/.test(cell);
  return isLong ? String(Number(Math.abs(cell) < 1e3 ? (+cell).toPrecision(5) : (+cell).toFixed(2))) : String(cell);
}

function highlighted(text, query) {
  const at = query ? text.toLowerCase().indexOf(query) : -1;
  if (at < 0) return [text];
  const lead = at > 90 ? `…${text.slice(at - 40, at)}` : text.slice(0, at);
  return [lead, tag("mark", {}, text.slice(at, at + query.length)), text.slice(at + query.length)];
}

function preview(row) {
  const cells = DATA.columns.filter(([, cells]) => cells[row]).slice(0, PREVIEWED_COLUMNS);
  if (DATA.columns.length === 1) return DATA.columns[0][1][row];
  return cells.map(([name, cells]) => `${name}: ${brief(cells[row])}`).join(" · ");
}

function rowCard(row, { query, onclick, measure = "confidence", text = DATA.text?.[row] ?? preview(row) } = {}) {
  const { prediction, [measure]: shares } = DATA.numbers;
  const answer = prediction ? brief(prediction[row] ?? "") : DATA.classes[GIVEN.get(row)] ?? classOf(row);
  const share = answer !== undefined && shares?.[row] != null && percent(shares[row]);
  const standing = GIVEN.has(row) ? "labelled" : share && `${share}\u00a0${measure === "novelty" ? "novel" : "sure"}`;
  const facts = tag(
    "div",
    { className: "facts" },
    dot(DATA.colors[GIVEN.get(row)] ?? classColor(row), GIVEN.has(row)),
    tag("span", { className: "cut answer" }, answer ?? (DATA.classes.length ? "no class" : "")),
    standing && tag("span", {}, `·\u00a0${standing}`),
    tag("span", { className: "cut name" }, `row ${DATA.names[row]}`),
  );
  const onload = ({ target }) => target.classList.toggle("pixels", target.naturalWidth <= SMALL_IMAGE);
  return tag(
    onclick ? "button" : "div",
    { className: onclick ? "row" : "row large", onclick },
    DATA.images?.[row] && tag("img", { src: DATA.images[row], alt: "", onload }),
    tag(
      "div",
      {},
      text && tag("div", { className: "text", dir: "auto" }, ...highlighted(text, query)),
      facts,
      PROPOSED.has(row) && tag("div", { className: "doubt" }, `Suspect: looks like ${DATA.classes[PROPOSED.get(row)]}`),
    ),
  );
}

function definitions(pairs) {
  const known = pairs.filter(([, value]) => value != null);
  return tag("dl", {}, ...known.flatMap(([name, value]) => [tag("dt", {}, name), tag("dd", { dir: "auto" }, value)]));
}

// All that is known of a row. `listed` makes the element of another row.
function rowDetail(row, listed) {
  const section = (id, title, ...children) => tag("section", { id }, tag("h2", {}, title), ...children);
  const orElse = (rows, reason) => (rows.length ? rows.map(listed) : [tag("p", { className: "soft" }, reason)]);
  const novelty = DATA.numbers.novelty?.[row];
  const rival = DATA.classes[DATA.runnersUp?.[row]];
  const figures = [
    ["Runner-up", rival && `${rival} (${percent(DATA.runnerUpChances[row])})`],
    ["Novelty", novelty == null ? null : percent(novelty)],
  ];
  const title = `Labelled rows behind its ${DATA.classes.length ? "class" : "value"}`;
  const columns = DATA.columns.map(([name, cells]) => [name, brief(cells[row])]);
  return [
    rowCard(row, { text: DATA.text?.[row] ?? "" }),
    !GIVEN.has(row) && definitions(figures),
    DATA.sources && !GIVEN.has(row) && section("sources", title, ...orElse(DATA.sources[row], "No path joins it to one.")),
    section("neighbors", "Neighbours in the graph", ...orElse(DATA.neighbors[row], "None on this page.")),
    columns.length && section("columns", "Columns", definitions(columns)),
  ].filter(Boolean);
}
