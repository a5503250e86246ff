// What the colours and lines mean: the categories beside the map, and the key on it.
"use strict";

const MOST_KEYED_CATEGORIES = 12;

function categoryName(grouping, code) {
  return grouping.categories.names[code] ?? `no ${spoken(grouping.name)}`;
}

// How many rows have each code. Those with no category come last, if there are any.
function categorySizes({ names, codes }) {
  const sizes = new Map(names.map((_, code) => [code, 0]));
  for (const code of codes) sizes.set(code, (sizes.get(code) ?? 0) + 1);
  return sizes;
}

// The categories as a list, and as a menu for a narrow screen. `onPick` gets a code, or null.
function showCategories(coloring, onPick) {
  const grouping = groupingOf(coloring);
  const list = byId("categories");
  const menu = byId("category");
  list.replaceChildren(tag("h2", {}, capitalized(grouping.name)));
  menu.replaceChildren(new Option(`Any ${spoken(grouping.name)}`, ""));
  menu.onchange = () => onPick(menu.value === "" ? null : Number(menu.value));

  for (const [code, size] of categorySizes(grouping.categories)) {
    const name = categoryName(grouping, code);
    const button = tag("button", { value: code });
    // Under a scale, the classes' own colours are nowhere on the map.
    if (grouping === coloring) button.append(dot(themed(grouping.categories.colors[code])));
    button.append(tag("span", { className: "answer" }, name), tag("span", { className: "soft" }, grouped(size)));
    button.onclick = () => onPick(button.ariaPressed === "true" ? null : code);
    list.append(button);
    menu.append(new Option(`${name} (${grouped(size)})`, code));
  }
  list.hidden = !grouping.categories.names.length;
  menu.hidden = list.hidden;
}

function keyEntry(...children) {
  return tag("span", {}, ...children);
}

function lineEntry(border, words) {
  return keyEntry(tag("span", { className: "line", style: `border-top:${border}` }), words);
}

function scaleEntry(title, { low, high, shades, format }) {
  const bar = tag("span", { className: "bar", style: `background:linear-gradient(90deg,${shades.map(themed)})` });
  return keyEntry(`${title} ${format(low)}`, bar, format(high));
}

// `makeEntry` gets the colour and the name of each of the first few categories.
function categoryEntries({ names, colors }, makeEntry) {
  const keyed = names.slice(0, MOST_KEYED_CATEGORIES);
  const entries = keyed.map((name, code) => makeEntry(themed(colors[code]), shortened(name)));
  if (names.length > keyed.length) entries.push(keyEntry(`and ${grouped(names.length - keyed.length)} more`));
  return entries;
}

function rowEntries(coloring) {
  const entries = [];
  if (coloring.scale) entries.push(scaleEntry(spoken(coloring.name), coloring.scale));
  // A narrow screen has no list of the categories beside the map.
  if (coloring.categories?.names.length <= MOST_KEYED_CATEGORIES) {
    const makeEntry = (color, name) => tag("span", { className: "narrow" }, dot(color), name);
    entries.push(...categoryEntries(coloring.categories, makeEntry));
  }
  if (GIVEN.size && 2 * GIVEN.size < ALL.length) {
    entries.push(keyEntry(dot("none", true), IS_CAMPAIGN ? "given" : "labelled"));
  }
  return entries;
}

function edgeColorEntries({ name, scale, categories }) {
  if (scale) return [scaleEntry(`edges' ${spoken(name)}`, scale)];
  return categoryEntries(categories, (color, value) => lineEntry(`3px solid ${color}`, value));
}

function focusEntries({ focus, edgeColoring }) {
  const entries = [];
  if (!edgeColoring) entries.push(lineEntry("1px solid var(--soft)", "neighbour"));
  if (DATA.sources?.[focus].length) entries.push(lineEntry("2px dashed var(--ink)", "label behind it"));
  if (DATA.directions) entries.push(lineEntry("2px solid var(--accent)", "chosen direction"));
  if (DATA.covariances) entries.push(lineEntry("2px solid var(--accent)", "its neighbourhood's spread"));
  return entries;
}

// The words for edges whose ends differ in category.
function acrossWords(coloring) {
  const grouping = groupingOf(coloring);
  return grouping === BY_CLASS ? "between classes" : "between colours";
}

function edgeEntries({ coloring, edgeColoring }, { found, drawn }) {
  const entries = [];
  if (!edgeColoring && groupingOf(coloring).categories.names.length > 1) {
    entries.push(lineEntry("1px solid var(--alarm)", acrossWords(coloring)));
  }
  let words = `${counted(found, "edge")} in view`;
  if (drawn < found) words = `${grouped(drawn)} of ${words}`;
  if (DATA.strongest) words += `, from each row's strongest ${DATA.strongest}`;
  return [...entries, keyEntry(words)];
}

function showKey(state, edgeCount) {
  const entries = rowEntries(state.coloring);
  if (state.edgeColoring) entries.push(...edgeColorEntries(state.edgeColoring));
  if (state.hasTangents && state.layout.tangents) entries.push(keyEntry(tag("span", { className: "disc" }), "tangent"));
  if (state.focus !== null) {
    entries.push(...focusEntries(state));
  } else {
    if (edgeCount) entries.push(...edgeEntries(state, edgeCount));
    const turning = state.drag === "turn" ? "Drag to turn. " : "";
    entries.push(tag("span", { className: "wide" }, `${turning}Scroll to zoom. Click a row to open it.`));
  }
  byId("key").replaceChildren(...entries);
}
