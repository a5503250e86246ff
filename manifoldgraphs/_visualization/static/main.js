// The controls. Each changes the state, and `update` makes the page match it.
"use strict";

const GROUPS = 12; // Groups of novel rows that a list shows at first.
const PAUSE = 120; // Milliseconds without a key, after which the search runs.
const FEW_EDGES = 5000; // Up to here, edges show from the start.

const state = {
  // For each kind of filter that is on: its `title`, its Set of `rows`, and the `value` picked.
  filters: new Map(),
  query: null,
  list: "rows",
  rows: ALL, // Those that the filters, the query and the list leave.
  focus: null, // The row that is open.
  coloring: null,
  layout: null,
  drag: "pan",
  edges: FIRST_LINK.at(-1) <= 2 * FEW_EDGES ? "all" : "none",
  edgeColoring: null,
  hasTangents: DATA.layouts[0].axes.length === 3,
  isListing: false, // A narrow screen shows either the map or the list.
};
let beforeOpening = null; // The view's place and the keyboard's, while a row is open.
let hovered = null;
let searchTimer = null;

const map = new RowMap(byId("plot"), (edgeCount) => {
  showKey(state, edgeCount);
  placeHover();
});
const { view } = map;
const gestures = new Gestures(map, {
  onHover: (row) => hover(row, true),
  onClick: (row) => update({ focus: row }),
  onLasso: (rows) => setFilter("lasso", { title: "Selected on the map", rows: new Set(rows) }),
});

function update(changes) {
  const active = document.activeElement;
  const refilters = "filters" in changes || "query" in changes || "list" in changes;
  Object.assign(state, changes);
  if (refilters) {
    state.focus = null;
    state.rows = select(state);
  }
  if (changes.layout) {
    state.drag = state.layout.axes.length === 3 ? "turn" : "pan";
    view.open(state.layout);
    if (beforeOpening) beforeOpening.place = view.whole;
  }
  if (changes.coloring) showCategories(state.coloring, pickCategory);
  if (refilters || changes.coloring) showList();
  if (refilters || changes.coloring || "focus" in changes) showDetail();
  showControls();
  hover(null);
  gestures.mode = state.drag;
  map.show(state);
  view.measure();

  if (state.focus !== null && "focus" in changes) {
    beforeOpening ??= { place: view.place, active };
    view.approach(map.marked);
    byId("back").focus();
  } else if (state.focus === null && beforeOpening) {
    view.glide(refilters ? view.whole : beforeOpening.place);
    if (!refilters) beforeOpening.active.focus();
    beforeOpening = null;
  } else if (refilters && !state.filters.has("lasso")) {
    view.reveal(state.rows);
  }
  // The keyboard stays in the panel when its button goes.
  if (active !== document.body && document.activeElement === document.body) byId("list").focus();
}

// Filters

// Turn on the filter of some kind, or with null turn it off.
function setFilter(kind, filter) {
  const filters = new Map(state.filters);
  if (filter) filters.set(kind, filter);
  else filters.delete(kind);
  update({ filters });
}

function categoryKind() {
  const { name, cells } = groupingOf(state.coloring);
  return cells ? `column:${name}` : name;
}

function pickCategory(code) {
  if (code === null) {
    setFilter(categoryKind(), null);
    return;
  }
  const grouping = groupingOf(state.coloring);
  const title = `${capitalized(grouping.name)}: ${categoryName(grouping, code)}`;
  const rows = new Set(ALL.filter((row) => grouping.categories.codes[row] === code));
  setFilter(categoryKind(), { title, rows, value: code });
}

function toggleMark(name) {
  if (state.filters.get("mark")?.value === name) setFilter("mark", null);
  else setFilter("mark", { title: capitalized(name), rows: MARKS[name], value: name });
}

function runSearch() {
  clearTimeout(searchTimer);
  const query = readQuery(byId("search").value);
  update({ query, isListing: state.isListing || query !== null });
}

function clearSearch() {
  byId("search").value = "";
  runSearch();
}

function clearAll() {
  clearTimeout(searchTimer);
  byId("search").value = "";
  update({ filters: new Map(), query: null, list: "rows" });
}

function showFilters() {
  const chip = (title, onclick) => {
    const properties = { onclick, title: "Remove this filter", ariaLabel: `Remove the filter ${title}` };
    return tag("button", properties, tag("span", {}, title), "×");
  };
  const chips = [...state.filters].map(([kind, { title }]) => chip(title, () => setFilter(kind, null)));
  if (state.query) chips.push(chip(`Search: ${state.query.text}`, clearSearch));
  byId("filters").replaceChildren(...chips);
  byId("clear").hidden = !chips.length && state.list === "rows";
}

// The list, and the row that is open

// A card that opens its row, and rings it on the map. The options are those of `rowCard`.
function rowButton(row, options) {
  const onclick = () => update({ focus: row });
  const card = rowCard(row, { coloring: state.coloring, query: state.query, onclick, ...options });
  // A card that only appears under a resting pointer is not pointed at.
  card.onpointermove = () => hover(row);
  card.onfocus = () => hover(card.matches(":focus-visible") ? row : null);
  card.onpointerleave = () => hover(null);
  card.onblur = () => hover(null);
  return card;
}

function groupCard(rows) {
  const novelty = rows.reduce((sum, row) => sum + NUMBERS.novelty[row], 0) / rows.length;
  const note = `${counted(rows.length, "row")} like this, on average ${percent(novelty)} novel`;
  const filter = { title: `Novel group of ${counted(rows.length, "row")}`, rows: new Set(rows) };
  return rowButton(rows[0], { note, measure: "novelty", onclick: () => setFilter("group", filter) });
}

function novelPreface() {
  if (state.filters.has("group")) return [linkButton("← All groups", () => setFilter("group", null))];
  const isListed = new Set(state.rows);
  const groups = DATA.groups.filter((rows) => isListed.has(rows[0]));
  if (!groups.length) return [];
  const about = remark(
    "Groups of rows that are far from every label. A large, very novel one may be a class of its own.",
  );
  const cards = paged(groups, GROUPS, groupCard, "Show more groups");
  return [tag("section", { id: "groups" }, about, ...cards), tag("h2", {}, "All rows, the most novel first")];
}

function labelsPreface() {
  const unchecked = [...CHECKS.values()].filter(({ others }) => others === null).length;
  if (unchecked === CHECKS.size) return remark("No label could be checked. That takes two labels or more of a class.");
  const sentences = ["Each label was hidden in turn, and predicted from the others."];
  if (DATA.suspects) sentences.push(`${counted(DATA.suspects, "label looks", "labels look")} wrong.`);
  else sentences.push("No label that was checked looks wrong.");
  if (DATA.suspects && !HAS_CLASSES) sentences.push("No suspect has a part in the values that are suggested.");
  if (unchecked) sentences.push(`${counted(unchecked, "label")} could not be checked, being the only one of a class.`);
  sentences.push("The most doubtful come first.");
  return remark(sentences.join(" "));
}

function showList() {
  const { rows, list } = state;
  const options = { measure: list === "novel" ? "novelty" : "confidence", isChecked: list === "labels" };
  const parts = [];
  if (list === "novel") parts.push(...novelPreface());
  if (CHECKS.size && (list === "labels" || list === "suspects")) parts.push(labelsPreface());
  parts.push(...paged(rows, PAGE, (row) => rowButton(row, options)));
  const isEmptyAnyway = list === "suspects" && !DATA.suspects;
  if (!rows.length && !isEmptyAnyway) parts.push(remark("No row matches."));
  byId("list").replaceChildren(...parts);
  byId("list").scrollTop = 0;
  byId("count").textContent = counted(rows.length, "row");
  byId("download").disabled = !rows.length;
  showFilters();
}

function showDetail() {
  const detail = byId("detail");
  const isOpen = state.focus !== null;
  document.body.classList.toggle("open", isOpen);
  detail.replaceChildren();
  if (!isOpen) return;
  const back = linkButton("← Back", () => update({ focus: null }));
  back.id = "back";
  const listed = (row, note) => rowButton(row, { note });
  detail.append(back, ...rowDetail(state.focus, listed, state));
  detail.scrollTop = 0;
  for (const match of detail.querySelectorAll(".large mark, #columns mark")) match.scrollIntoView({ block: "nearest" });
}

// Hovering. The ring is an element, so that it never redraws the map.

function hover(row, hasTooltip = false) {
  hovered = row;
  byId("ring").hidden = row === null;
  byId("tooltip").hidden = row === null || !hasTooltip;
  if (!byId("tooltip").hidden) byId("tooltip").replaceChildren(rowCard(row, { coloring: state.coloring }));
  placeHover();
}

// The ring and the tooltip follow their row whenever the map moves.
function placeHover() {
  if (hovered === null) return;
  const [x, y] = view.spotOf(hovered);
  byId("ring").style.left = `${x}px`;
  byId("ring").style.top = `${y}px`;

  const tooltip = byId("tooltip");
  const gap = 14;
  const [width, height] = view.size;
  const fitsBelow = y + gap + tooltip.offsetHeight < height;
  const top = fitsBelow ? y + gap : y - gap - tooltip.offsetHeight;
  const left = Math.min(x + gap, width - tooltip.offsetWidth - 4);
  tooltip.style.left = `${Math.max(left, 0)}px`;
  tooltip.style.top = `${Math.max(top, 0)}px`;
}

// The controls

function press(groupId, value) {
  for (const button of byId(groupId).querySelectorAll("button")) button.ariaPressed = button.value === String(value);
}

function showControls() {
  const category = state.filters.get(categoryKind())?.value;
  press("categories", category);
  press("marks", state.filters.get("mark")?.value);
  press("tabs", state.list);
  press("drags", state.drag);
  byId("category").value = category ?? "";
  byId("turn").hidden = !view.isSolid;
  byId("solid").ariaPressed = view.isSolid;
  byId("tangents").hidden = !state.layout.tangents;
  byId("tangents").ariaPressed = state.hasTangents;
  byId("across").textContent = capitalized(acrossWords(state.coloring));
  byId("across").disabled = groupingOf(state.coloring).categories.names.length < 2;
  byId("sheet").textContent = state.isListing ? "Show map" : "Show list";
  document.body.classList.toggle("listing", state.isListing);
}

function setUpHeader() {
  const summary = [counted(DATA.total, "row")];
  if (HAS_CLASSES) summary.push(counted(DATA.classes.length, "class", "classes"));
  if (GIVEN.size) summary.push(counted(GIVEN.size, "label"));
  document.title = summary.join(" · ");
  byId("summary").textContent = document.title;
  byId("sample").hidden = DATA.total === ALL.length;
  byId("sample").textContent =
    `This page shows a sample of ${counted(ALL.length, "row")}, with every labelled row. ` +
    "Counts, searches, neighbours and downloads cover only the sample.";

  byId("campaign").hidden = !IS_CAMPAIGN;
  byId("guarantee").textContent = DATA.guarantee;
  for (const [name, { size }] of Object.entries(MARKS)) {
    const button = tag("button", { value: name, onclick: () => toggleMark(name) }, `${grouped(size)} ${name}`);
    if (size) byId("marks").append(button);
  }
}

function chosenColoring() {
  return ROW_COLORINGS.get(byId("coloring").value)();
}

function setUpMenus() {
  const nameOf = (key) => key.replace(/^column:/, "");
  const coloring = byId("coloring");
  for (const key of ROW_COLORINGS.keys()) {
    const isNamesake = key !== nameOf(key) && ROW_COLORINGS.has(nameOf(key));
    const title = capitalized(nameOf(key)) + (isNamesake ? " (column)" : "");
    coloring.append(new Option(title, key));
  }
  // With nothing else to show, the dimensions tell a curve in space from a surface.
  const showsDimensions = ROW_COLORINGS.has("nothing") && DATA.layouts[0].axes.length === 3;
  const first = DATA.color ?? (showsDimensions ? "column:dimension" : null);
  if (ROW_COLORINGS.has(first)) coloring.value = first;
  coloring.parentElement.hidden = ROW_COLORINGS.size < 2;
  coloring.onchange = () => update({ coloring: chosenColoring() });

  const edges = byId("edges");
  for (const key of EDGE_COLORINGS.keys()) edges.append(new Option(`Edges by ${spoken(nameOf(key))}`, key));
  edges.value = state.edges;
  edges.onchange = () => update({ edges: edges.value, edgeColoring: EDGE_COLORINGS.get(edges.value)?.() ?? null });
}

function setUpButtons() {
  for (const [list, { title }] of Object.entries(LISTS)) {
    byId("tabs").append(tag("button", { value: list, onclick: () => update({ list }) }, title));
  }
  for (const button of byId("drags").children) button.onclick = () => update({ drag: button.value });
  byId("solid").hidden = DATA.layouts.length < 2;
  byId("solid").onclick = () => update({ layout: DATA.layouts.find((layout) => layout !== state.layout) });
  byId("tangents").onclick = () => update({ hasTangents: !state.hasTangents });
  byId("fit").onclick = () => view.glide(view.whole);
  byId("sheet").onclick = () => update({ isListing: !state.isListing });
  byId("clear").onclick = clearAll;
  byId("download").onclick = () => download(state.rows);
}

function goToRows() {
  update({ focus: null, isListing: true });
  byId("list").querySelector("button")?.focus();
}

function setUpKeyboard() {
  for (const id of ["marks", "categories", "tabs", "list", "detail"]) makeOneTabStop(byId(id));
  byId("skip").onclick = goToRows;
  const search = byId("search");
  search.oninput = () => {
    clearTimeout(searchTimer);
    searchTimer = setTimeout(runSearch, PAUSE);
  };
  search.onkeydown = (event) => {
    if (event.isComposing || !["Enter", "ArrowDown"].includes(event.key)) return;
    event.preventDefault();
    runSearch();
    goToRows();
  };
  document.onkeydown = (event) => {
    if (event.key === "Escape") {
      if (state.focus === null) clearAll();
      else update({ focus: null });
    } else if (event.key === "/" && event.target !== search) {
      event.preventDefault();
      search.focus();
    }
  };
}

setUpHeader();
setUpMenus();
setUpButtons();
setUpKeyboard();
DARK.onchange = () => update({ coloring: state.coloring });
update({ layout: DATA.layouts[0], coloring: chosenColoring() });
document.body.dataset.ready = "true";
