// The labelling widget. Users' text enters it only as text nodes, never as markup.

const SMALL_IMAGE = 32; // Up to this many pixels a side, an image is enlarged without blurring.
const MOST_MATCHES = 50;

function tag(name, properties, ...children) {
  const element = Object.assign(document.createElement(name), properties);
  element.append(...children.filter(Boolean));
  return element;
}

const part = (className, ...children) => tag("div", { className: `mg-${className}` }, ...children);
const key = (name) => tag("kbd", {}, name);
const pairs = (rows) => tag("dl", {}, ...rows.flatMap(([name, value]) => [tag("dt", {}, name), tag("dd", { dir: "auto" }, value)]));
const spelling = (name) => name.toLowerCase().replace(/[\s_]+/g, "");

// The classes that hold every typed word, and then a new one unless it is spelt like a known one.
function matches(classes, typed) {
  const words = typed.split(/\s+/).map(spelling);
  const isSame = (name) => spelling(name) === spelling(typed);
  const found = classes
    .map((name, code) => ({ name, message: { action: "choose", code } }))
    .filter(({ name }) => words.every((word) => spelling(name).includes(word)))
    .sort((a, b) => (b.name === typed) - (a.name === typed) || isSame(b.name) - isSame(a.name) || a.name.localeCompare(b.name, "en", { numeric: true }));
  const fresh = { name: `New class “${typed}”`, message: { action: "name", text: typed } };
  return [...found.slice(0, typed ? MOST_MATCHES : undefined), ...(typed && !classes.some(isSame) ? [fresh] : [])];
}

function rowOf({ row, text, image, columns = [] }) {
  if (row === null) return ["Nothing is left to label."];
  if (text == null && !image && !columns.length) return [part("soft", `Row ${row}. Pass text=, images= or data= to see what it holds.`)];
  const onload = ({ target }) => target.classList.toggle("mg-pixels", target.naturalWidth <= SMALL_IMAGE);
  const words = text && tag("div", { className: "mg-text", dir: "auto" }, text);
  return [image && tag("img", { src: image, alt: `Row ${row}`, onload }), tag("div", {}, words, columns.length && pairs(columns))];
}

function render({ model, el }) {
  let view, options = [], picked = 0, isWaiting = false;
  const send = (message) => {
    if (isWaiting || (message.action === "undo" ? !view.last : view.row === null)) return;
    isWaiting = root.ariaBusy = true;
    root.focus({ preventScroll: true }); // The button that has the focus is about to be replaced.
    model.send({ ...message, turn: view.turn });
  };
  // The second click of a double click could reach the next row.
  const button = (message, ...children) => tag("button", { onclick: ({ detail }) => detail < 2 && send(message) }, ...children);

  const [head, row, buttons, last, standing] = ["head", "row", "buttons", "last", "standing"].map((name) => part(name));
  const error = tag("div", { className: "mg-error", role: "alert" });
  const list = tag("div", { className: "mg-matches", role: "listbox", hidden: true, onmousedown: (event) => event.preventDefault() });
  const box = tag("input", { placeholder: "Find or add a class", ariaLabel: "Find or add a class" });
  const skip = button({ action: "skip" }, key("S"), "Skip");
  const undo = button({ action: "undo" }, key("U"), "Undo");
  const controls = part("controls", tag("label", {}, key("/"), box), skip, undo);
  const root = part("label", head, row, buttons, controls, list, error, last, standing);
  root.tabIndex = 0;
  root.dataset.lmSuppressShortcuts = "true"; // Or JupyterLab would take the keys for its own.

  function showMatches(place = 0) {
    options = matches(view.classes, box.value.trim());
    picked = Math.max(Math.min(place, options.length - 1), 0);
    const option = ({ name, message }, at) => Object.assign(button(message, name), { role: "option", ariaSelected: at === picked, tabIndex: -1 });
    list.replaceChildren(...options.map(option));
    list.hidden = !options.length;
    list.children[picked]?.scrollIntoView({ block: "nearest" });
  }

  function show() {
    view = model.get("view");
    isWaiting = root.ariaBusy = false;
    const left = `${view.left} left in this ${view.audit ? "audit, which shows no predictions" : "batch"}`;
    const count = `${view.labels.toLocaleString("en")} label${view.labels === 1 ? "" : "s"}`;
    head.replaceChildren(tag("b", {}, view.row === null ? "Done" : `Row ${view.row}`), part("soft", view.row === null ? count : `${count} · ${left}`));
    row.replaceChildren(...rowOf(view).filter(Boolean));
    row.scrollTop = 0;
    buttons.replaceChildren(
      ...(view.buttons ?? []).map(([code, chance], at) =>
        button({ action: "choose", code }, key(`${at + 1}`), tag("span", {}, view.classes[code]), chance !== null && part("soft", `${Math.round(100 * chance)}%`)),
      ),
    );
    if (!view.error) box.value = "";
    box.disabled = skip.disabled = view.row === null;
    undo.disabled = !view.last;
    error.textContent = view.error ?? "";
    last.textContent = view.last ?? "Click here, and then use the keys.";
    standing.replaceChildren(pairs(view.standing), tag("p", {}, view.advice));
  }

  box.oninput = box.onfocus = () => showMatches();
  box.onblur = () => (list.hidden = true);
  const boxKeys = {
    Enter: () => options[picked] && send(options[picked].message),
    ArrowDown: () => showMatches(picked + 1),
    ArrowUp: () => showMatches(picked - 1),
    Escape: () => root.focus(),
  };
  const rootKeys = { s: () => send({ action: "skip" }), u: () => send({ action: "undo" }), "/": () => box.focus() };
  for (let at = 0; at < 9; at++) rootKeys[at + 1] = () => buttons.children[at]?.click();
  root.onkeydown = (event) => {
    event.stopPropagation();
    const action = event.target === box ? boxKeys[event.key] : rootKeys[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    event.preventDefault();
    // A key that is held down must not label row after row.
    if (!event.repeat || event.key.startsWith("Arrow")) action();
  };

  model.on("change:view", show);
  show();
  el.append(root);
  return () => model.off("change:view", show);
}

export default { render };
