// The controls. Each changes the state, and `update` makes the page match it.
"use strict";

const PAGE = 60; // Rows that a list shows at a time.
const PAUSE = 120; // Milliseconds without a key, after which the search runs.
const NO_FILTERS = { code: null, lassoed: null, query: "", list: "rows" };
const COLORINGS = [...(DATA.numbers.prediction ? [] : ["class"]), ...Object.keys(DATA.numbers)];
const PAINTERS = Object.fromEntries(COLORINGS.map((name) => [name, painter(name)]));

const byId = (id) => document.getElementById(id);
const state = { ...NO_FILTERS, coloring: COLORINGS[0], focus: null, rows: ALL, viewBefore: null };
const switches = []; // Pairs of a button and the test of whether it is on.

const map = new RowMap(byId("plot"), byId("names"), {
  onHover: showTooltip,
  onClick: (row) => update({ focus: row }),
  onLasso: (rows) => {
    update({ lassoed: rows });
    setDrag("pan");
  },
});

function update(changes) {
  const filters = Object.keys(NO_FILTERS);
  const refilters = filters.some((name) => name in changes);
  Object.assign(state, refilters && { focus: null }, changes);
  if (refilters) {
    state.rows = select(state);
    showList(PAGE);
    byId("list").scrollTop = 0;
  }
  for (const [button, isOn] of switches) button.ariaPressed = isOn();
  byId("clear").hidden = filters.every((name) => state[name] === NO_FILTERS[name]);
  showDetail();
  showKey();
  map.show(state.rows, PAINTERS[state.coloring], state.focus);
  const isNamed = (row) => state.code === null || state.code === DATA.codes[row];
  const isFaint = state.focus !== null || (state.code === null && state.rows.length < ALL.length);
  map.name(DATA.anchors.filter(isNamed), isFaint);
  if (changes.focus != null) {
    state.viewBefore ??= map.view;
    map.approach();
  } else if (state.focus === null && state.viewBefore) {
    map.glide(refilters ? map.whole : state.viewBefore);
    state.viewBefore = null;
  } else if (refilters && state.rows.length) {
    map.reveal(state.rows);
  }
}

function listed(row) {
  const measure = state.list === "novel" && state.focus === null ? "novelty" : "confidence";
  const card = rowCard(row, { query: state.query, measure, onclick: () => update({ focus: row }) });
  return Object.assign(card, { onpointerenter: () => map.point(row), onpointerleave: () => map.point(null) });
}

function showList(length) {
  const { rows, list } = state;
  const more = tag("button", { className: "link", onclick: () => showList(length + 4 * PAGE) }, "Show more");
  const none = list === "suspects" && !PROPOSED.size ? "No label looks wrong." : "No row matches.";
  const end = rows.length > length ? [more] : rows.length ? [] : [tag("p", { className: "soft" }, none)];
  byId("list").replaceChildren(...rows.slice(0, length).map(listed), ...end);
  byId("count").textContent = counted(rows.length, "row");
  byId("download").disabled = !rows.length;
}

function showDetail() {
  const isOpen = state.focus !== null;
  [byId("list").hidden, byId("actions").hidden, byId("detail").hidden] = [isOpen, isOpen, !isOpen];
  const back = tag("button", { id: "back", className: "link", onclick: () => update({ focus: null }) }, "← Back to the list");
  byId("detail").replaceChildren(...(isOpen ? [back, ...rowDetail(state.focus, listed)] : []));
  byId("detail").scrollTop = 0;
  showTooltip(null);
}

function showKey() {
  const { coloring, focus } = state;
  const entry = (...children) => tag("span", {}, ...children);
  const line = (border) => tag("span", { className: "line", style: `border-top:${border}` });
  const entries = [];
  if (coloring !== "class") {
    const [low, high] = limitsOf(coloring).map(coloring === "prediction" ? brief : percent);
    const bar = tag("span", { className: "bar", style: `background:linear-gradient(90deg,${DATA.shades[coloring]})` });
    entries.push(entry(`${coloring} ${low}`, bar, high));
  }
  if (GIVEN.size) entries.push(entry(dot("white", true), "labelled"));
  if (focus === null) entries.push(entry("Scroll to zoom. Click a row to see why."));
  else entries.push(entry(line("1px solid #6b7685"), "neighbour"));
  if (DATA.sources?.[focus]?.length) entries.push(entry(line(`2px dashed ${INK}`), "label behind it"));
  byId("key").replaceChildren(...entries);
}

function showTooltip(row) {
  const [tooltip, gap] = [byId("tooltip"), 14];
  map.point(row);
  tooltip.hidden = row === null;
  if (row === null) return;
  tooltip.replaceChildren(rowCard(row));
  const [[x, y], [width, height]] = [map.toScreen(row), map.size];
  const below = y + gap + tooltip.offsetHeight < height;
  tooltip.style.left = `${Math.max(Math.min(x + gap, width - tooltip.offsetWidth - 4), 0)}px`;
  tooltip.style.top = `${Math.max(below ? y + gap : y - gap - tooltip.offsetHeight, 0)}px`;
}

function setDrag(name) {
  map[name].active = true;
  for (const id of ["pan", "lasso"]) byId(id).ariaPressed = id === name;
}

function addSwitch(parent, key, value, ...children) {
  // A class is let go by a second click.
  const onclick = () => update({ [key]: key === "code" && state.code === value ? null : value });
  const button = byId(parent).appendChild(tag("button", { onclick }, ...children));
  switches.push([button, () => state[key] === value]);
  return button;
}

function addClasses() {
  const sizes = new Map([...DATA.classes.keys()].map((code) => [code, 0]));
  for (const code of DATA.codes) sizes.set(code, (sizes.get(code) ?? 0) + 1);
  for (const [code, size] of sizes) {
    const name = DATA.classes[code] ?? "no class";
    const parts = [tag("span", { className: "cut" }, name), tag("span", { className: "soft" }, size.toLocaleString("en"))];
    addSwitch("classes", "code", code, dot(DATA.colors[code] ?? GREY), ...parts).title = name;
  }
  byId("classes").hidden = !DATA.classes.length;
}

function clear() {
  byId("search").value = "";
  update(NO_FILTERS);
}

async function start() {
  const summary = [counted(DATA.total, "row")];
  if (DATA.classes.length) summary.push(counted(DATA.classes.length, "class", "classes"));
  if (GIVEN.size) summary.push(counted(GIVEN.size, "label"));
  byId("summary").textContent = document.title = summary.join(" · ");
  byId("sample").hidden = DATA.total === ALL.length;
  byId("sample").textContent =
    `This page shows a sample of ${counted(ALL.length, "row")}, with every labelled row. ` +
    "Counts, searches, neighbours and downloads cover only the sample.";
  for (const name of COLORINGS) addSwitch("colorings", "coloring", name, name[0].toUpperCase() + name.slice(1));
  byId("colorings").hidden = COLORINGS.length < 2;
  for (const [name, { title }] of Object.entries(LISTS)) addSwitch("tabs", "list", name, title);
  addClasses();

  byId("search").oninput = ({ target }) => {
    clearTimeout(state.typing);
    state.typing = setTimeout(() => update({ query: target.value.trim().toLowerCase() }), PAUSE);
  };
  byId("clear").onclick = clear;
  byId("download").onclick = () => download(state.rows);
  byId("fit").onclick = () => map.glide(map.whole);
  for (const id of ["pan", "lasso"]) byId(id).onclick = () => setDrag(id);
  document.onkeydown = ({ key }) => {
    if (key === "Escape") state.focus === null ? clear() : update({ focus: null });
  };
  await map.open();
  update(NO_FILTERS);
  document.body.dataset.ready = "true";
}

start();
