// The controls. Each changes the state, and `update` makes the page match it.
"use strict";

const PAGE = 60; // Rows that a list shows at first.
const GROUPS = 12; // Groups that it shows at first.
const PAUSE = 120; // Milliseconds without a key, after which the search runs.
const NO_FILTERS = { code: null, mark: null, lassoed: null, group: null, query: "", list: "rows" };

const byId = (id) => document.getElementById(id);
const link = (text, onclick, id = "") => tag("button", { id, className: "link", onclick }, text);
const state = {
  ...NO_FILTERS,
  coloring: COLORINGS[0] ?? BY_CLASS,
  edges: DATA.edges ? "all" : "none", // Only a small graph describes its edges.
  focus: null,
  rows: ALL,
  before: null, // The view and the keyboard's place, while a row is open.
};
const switches = []; // Pairs of a button and the test of whether it is on.

const map = new RowMap(byId("plot"), {
  onHover: showTooltip,
  onClick: (row) => update({ focus: row }),
  onLasso: (rows) => update({ lassoed: rows, group: null }),
  onDraw: showKey,
});

function update(changes) {
  const [filters, active] = [Object.keys(NO_FILTERS), document.activeElement];
  const refilters = filters.some((name) => name in changes);
  Object.assign(state, refilters && { focus: null }, changes);
  if (refilters) {
    state.rows = select(state);
    showList();
  }
  for (const [button, isOn] of switches) button.ariaPressed = isOn();
  byId("class").value = state.code ?? "";
  byId("clear").hidden = filters.every((name) => state[name] === NO_FILTERS[name]);
  showDetail();
  map.measure();
  map.show(state);
  if (changes.focus != null) {
    state.before ??= { view: map.view, active };
    map.approach(map.marked);
    byId("back").focus();
  } else if (state.focus === null && state.before) {
    map.glide(refilters ? map.whole : state.before.view);
    if (!refilters) state.before.active.focus();
    state.before = null;
  } else if (refilters && state.rows.length && !changes.lassoed) {
    map.reveal(state.rows);
  }
  // The keyboard stays in the panel when its button goes.
  if (active !== document.body && document.activeElement === document.body) byId("list").focus();
}

function listed(row, note, onclick = () => update({ focus: row })) {
  const list = state.focus === null && state.list;
  const options = { measure: list === "novel" ? "novelty" : "confidence", isChecked: list === "labels" };
  const card = rowCard(row, { ...options, query: state.query, note, onclick });
  const [onpointerenter, onpointerleave] = [() => showRing(row), () => showRing(null)];
  return Object.assign(card, { onpointerenter, onpointerleave, onfocus: onpointerenter, onblur: onpointerleave });
}

// The elements of the first few items, and a button that puts more in its own place.
function paged(items, count, make, words) {
  const more = link(words, () => {
    const next = paged(items.slice(count), 4 * PAGE, make, words);
    more.replaceWith(...next);
    next[0].focus();
  });
  return [...items.slice(0, count).map((item) => make(item)), ...(items.length > count ? [more] : [])];
}

function groupCard(group) {
  const rows = DATA.groups[group];
  const novelty = rows.reduce((sum, row) => sum + DATA.numbers.novelty[row], 0) / rows.length;
  return listed(rows[0], `${counted(rows.length, "row")} like this, on average ${percent(novelty)} novel`, () => update({ group, lassoed: null }));
}

// What stands above the rows of a list.
function preface() {
  const { list, group, rows } = state;
  if (list === "novel" && group !== null) return [link("← All groups", () => update({ group: null }))];
  if (list === "novel") {
    const listedRows = new Set(rows);
    const groups = [...DATA.groups.keys()].filter((at) => listedRows.has(DATA.groups[at][0]));
    const about = remark("Groups of rows that are far from every label. A large, very novel one may be a class of its own.");
    const cards = paged(groups, GROUPS, groupCard, "Show more groups");
    return groups.length ? [tag("section", { id: "groups" }, about, ...cards), tag("h2", {}, "All rows, the most novel first")] : [];
  }
  if (!CHECKS.size || !["labels", "suspects"].includes(list)) return [];
  const unchecked = [...CHECKS.values()].filter(({ others }) => others === null).length;
  if (unchecked === CHECKS.size) return [remark("No label could be checked. That takes two labels or more of a class.")];
  const found = DATA.suspects ? `${counted(DATA.suspects, "label looks", "labels look")} wrong.` : "No label that was checked looks wrong.";
  const rest = unchecked ? ` ${counted(unchecked, "label")} could not be checked, being the only one of a class.` : "";
  return [remark(`Each label was hidden in turn, and predicted from the others. ${found}${rest} The most doubtful come first.`)];
}

function showList() {
  const { rows, list } = state;
  const none = !rows.length && (list !== "suspects" || DATA.suspects) ? [remark("No row matches.")] : [];
  byId("list").replaceChildren(...preface(), ...paged(rows, PAGE, listed, "Show more"), ...none);
  byId("list").scrollTop = 0;
  byId("count").textContent = counted(rows.length, "row");
  byId("download").disabled = !rows.length;
}

function showDetail() {
  const isOpen = state.focus !== null;
  [byId("list").hidden, byId("actions").hidden, byId("detail").hidden] = [isOpen, isOpen, !isOpen];
  document.body.classList.toggle("open", isOpen);
  const back = link("← Back to the list", () => update({ focus: null }), "back");
  byId("detail").replaceChildren(...(isOpen ? [back, ...rowDetail(state.focus, listed, state.query)] : []));
  byId("detail").scrollTop = 0;
  for (const match of byId("detail").querySelectorAll(".large mark, #columns mark")) match.scrollIntoView({ block: "nearest" });
  showTooltip(null);
}

function showKey(edges) {
  const { coloring, focus } = state;
  const entry = (...children) => tag("span", {}, ...children);
  const line = (border, words) => entry(tag("span", { className: "line", style: `border-top:${border}` }), words);
  const entries = coloring.values?.map((value, at) => entry(dot(themed(coloring.colors[at])), value)) ?? [];
  if (coloring.limits) {
    const [low, high] = coloring.limits.map(coloring.name === "prediction" ? brief : percent);
    const bar = tag("span", { className: "bar", style: `background:linear-gradient(90deg,${coloring.shades.map(themed)})` });
    entries.push(entry(`${coloring.name} ${low}`, bar, high));
  }
  if (GIVEN.size && 2 * GIVEN.size < ALL.length) entries.push(entry(dot("none", true), IS_CAMPAIGN ? "given" : "labelled"));
  if (focus !== null) {
    entries.push(line("1px solid var(--soft)", "neighbour"));
    if (DATA.sources?.[focus].length) entries.push(line("2px dashed var(--ink)", "label behind it"));
    if (DATA.directions) entries.push(line("2px solid var(--accent)", "chosen direction"));
    if (DATA.covariances) entries.push(line("2px solid var(--accent)", "its neighbourhood's spread"));
  } else if (edges) {
    const part = edges.drawn < edges.found ? `${edges.drawn.toLocaleString("en")} of ` : "";
    if (DATA.classes.length > 1) entries.push(line("1px solid var(--alarm)", "between classes"));
    entries.push(entry(`${part}${counted(edges.found, "edge")} in view${DATA.strongest ? `, from each row's strongest ${DATA.strongest}` : ""}`));
  } else {
    entries.push(tag("span", { className: "wide" }, "Scroll to zoom. Click a row to see why."));
  }
  byId("key").replaceChildren(...entries);
}

// The pointer's ring is an element, so that hovering never redraws the map.
function showRing(row) {
  byId("ring").hidden = row === null;
  if (row !== null) Object.assign(byId("ring").style, { left: `${map.screenX(row)}px`, top: `${map.screenY(row)}px` });
}

function showTooltip(row) {
  const [tooltip, gap] = [byId("tooltip"), 14];
  showRing(row);
  tooltip.hidden = row === null;
  if (row === null) return;
  tooltip.replaceChildren(rowCard(row));
  const [[x, y], [width, height]] = [map.toScreen(row), map.size];
  const below = y + gap + tooltip.offsetHeight < height;
  tooltip.style.left = `${Math.max(Math.min(x + gap, width - tooltip.offsetWidth - 4), 0)}px`;
  tooltip.style.top = `${Math.max(below ? y + gap : y - gap - tooltip.offsetHeight, 0)}px`;
}

function setDrag(name) {
  map.isLassoing = name === "lasso";
  for (const id of ["pan", "lasso"]) byId(id).ariaPressed = id === name;
}

function addSwitch(parent, key, value, ...children) {
  // A class or a mark is let go by a second click.
  const onclick = () => update({ [key]: NO_FILTERS[key] === null && state[key] === value ? null : value });
  const button = byId(parent).appendChild(tag("button", { onclick }, ...children));
  switches.push([button, () => state[key] === value]);
}

// The classes, as a list beside the map, and as a menu for a narrow screen.
function showClasses() {
  const sizes = new Map([...DATA.classes.keys()].map((code) => [code, 0]));
  for (const code of DATA.codes) sizes.set(code, (sizes.get(code) ?? 0) + 1);
  byId("classes").replaceChildren();
  byId("class").replaceChildren(new Option("All classes", ""));
  for (const [code, size] of sizes) {
    const [name, count] = [DATA.classes[code] ?? "no class", size.toLocaleString("en")];
    const parts = [tag("span", { className: "answer" }, name), tag("span", { className: "soft" }, count)];
    addSwitch("classes", "code", code, dot(themed(DATA.colors[code])), ...parts);
    byId("class").append(new Option(`${name} (${count})`, code));
  }
  byId("classes").hidden = byId("class").hidden = !DATA.classes.length;
}

function showHeader() {
  const summary = [counted(DATA.total, "row")];
  if (DATA.classes.length) summary.push(counted(DATA.classes.length, "class", "classes"));
  if (GIVEN.size) summary.push(counted(GIVEN.size, "label"));
  byId("summary").textContent = document.title = summary.join(" · ");
  byId("sample").hidden = DATA.total === ALL.length;
  byId("sample").textContent =
    `This page shows a sample of ${counted(ALL.length, "row")}, with every labelled row. ` +
    "Counts, searches, neighbours and downloads cover only the sample.";
  byId("campaign").hidden = !IS_CAMPAIGN;
  byId("guarantee").textContent = DATA.guarantee;
  for (const [name, { size }] of Object.entries(IS_CAMPAIGN ? MARKS : {})) {
    if (size) addSwitch("marks", "mark", name, `${size.toLocaleString("en")} ${name}`);
  }
  for (const coloring of COLORINGS) addSwitch("colorings", "coloring", coloring, capitalized(coloring.name));
  byId("colorings").hidden = COLORINGS.length < 2;
}

function clear() {
  clearTimeout(state.typing);
  byId("search").value = "";
  update(NO_FILTERS);
}

showHeader();
showClasses();
for (const [name, { title }] of Object.entries(LISTS)) addSwitch("tabs", "list", name, title);
if (DATA.classes.length > 1) byId("edges").append(new Option("Between classes", "across"));
byId("edges").value = state.edges;
byId("edges").onchange = ({ target }) => update({ edges: target.value });
byId("class").onchange = ({ target }) => update({ code: target.value ? +target.value : null });
byId("search").oninput = ({ target }) => {
  clearTimeout(state.typing);
  state.typing = setTimeout(() => update({ query: folded(target.value.trim()) }), PAUSE);
};
byId("clear").onclick = clear;
byId("download").onclick = () => download(state.rows);
byId("fit").onclick = () => map.glide(map.whole);
for (const id of ["pan", "lasso"]) byId(id).onclick = () => setDrag(id);
document.onkeydown = ({ key }) => {
  if (key === "Escape") state.focus === null ? clear() : update({ focus: null });
};
DARK.onchange = () => {
  showClasses();
  showList();
  update({});
};
update(NO_FILTERS);
map.look(map.whole.center, map.whole.unit);
document.body.dataset.ready = "true";
