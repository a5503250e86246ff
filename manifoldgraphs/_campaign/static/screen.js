// The labelling screen, for a notebook and for a page. Users' text enters it only as text nodes.

const KEYS = [..."1234567890"];
const LIKELIEST = 5; // Of many classes. More would be slower to read than to search.
const SMALL_IMAGE = 32; // Up to this many pixels a side, an image is enlarged without blurring.
const LONG_CELL = 40; // A cell of more characters is set as a text to read.
const PATIENCE = 4000; // Milliseconds without a reply, before the screen says so.
const NAME_KEY = "manifoldgraphs-name";
const STAGES = {
  learn: ["Learning", "Your answers teach the model what the classes look like."],
  audit: ["Auditing", "Rows drawn at random show how good the labels are. Others may come in between."],
  review: ["Reviewing", "Some doubtful rows still need answers before the target is met."],
  done: ["Done", ""],
};
// This stands over every row alike, so that it gives no repeat away.
const REPEATS = "A row may come again, because anyone can slip. Answer it anew.";

function tag(name, properties, ...children) {
  const element = Object.assign(document.createElement(name), properties);
  element.append(...children.filter(Boolean));
  return element;
}

const part = (className, ...children) => tag("div", { className: `mg-${className}` }, ...children);
const fill = (element, ...children) => element.replaceChildren(...children.filter(Boolean));
const key = (name) => name && tag("kbd", {}, name);
// A long name may wrap after an underscore.
const words = (text) => tag("span", { dir: "auto" }, ...text.split(/(?<=_)/).flatMap((piece, at) => [at && tag("wbr"), piece]));
// The second click of a double click could reach the next row.
const button = (action, ...children) => tag("button", { type: "button", onclick: ({ detail }) => detail < 2 && action() }, ...children);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const spelling = (name) => name.normalize("NFKC").toLowerCase().replace(/[\s_]+/g, " ").trim();
const alphabetical = (a, b) => a.localeCompare(b, "en", { numeric: true });
const gist = (row) => row.text || row.columns.map(([, cell]) => cell).join(" · ") || `Row ${row.name}`;

// Which digit gives which class. With few classes, each keeps its key from row to row.
function keysOf(classes, likely) {
  if (classes.length && classes.every((name) => /^\d$/.test(name))) return new Map([...classes].sort().map((name) => [name, name]));
  if (classes.some((name) => /^\d+$/.test(name))) return new Map(); // Key 2 must not give class 7.
  const keyed = classes.length <= KEYS.length ? classes : likely.slice(0, LIKELIEST);
  return new Map(keyed.map((name, at) => [name, KEYS[at]]));
}

// The classes that hold every typed word: the closest in spelling first, and then the likeliest.
function matches(classes, likely, typed) {
  const wanted = spelling(typed);
  const parts = wanted.split(" ");
  const distance = (name) => {
    const own = spelling(name);
    return [name === typed, own === wanted, ` ${own}`.includes(` ${wanted}`), parts.every((word) => ` ${own}`.includes(` ${word}`)), true].indexOf(true);
  };
  const rank = (name) => (likely.includes(name) ? likely.indexOf(name) : likely.length);
  return classes
    .filter((name) => parts.every((word) => spelling(name).replaceAll(" ", "").includes(word)))
    .sort((a, b) => distance(a) - distance(b) || rank(a) - rank(b) || alphabetical(a, b));
}

function picture({ image, name }) {
  const onload = ({ target }) => target.classList.toggle("mg-pixels", target.naturalWidth <= SMALL_IMAGE);
  return image && tag("img", { src: image, alt: `Row ${name}`, onload });
}

function contents(row) {
  const { text, image, columns } = row;
  if (!text && !image && !columns.length) return [part("soft", text === "" ? "This row is empty." : "Pass text=, images= or data= to see what the row holds.")];
  const prose = (cell) => tag("div", { className: "mg-text", dir: "auto" }, cell);
  if (!text && !image && columns.length === 1) return [prose(columns[0][1])];
  const cells = columns.flatMap(([name, cell]) => [tag("dt", {}, name), tag("dd", { dir: "auto" }, !text && cell.length > LONG_CELL ? prose(cell) : cell)]);
  return [picture(row), (text || cells.length) && tag("div", {}, text && prose(text), cells.length && tag("dl", {}, ...cells))];
}

// A browser that keeps nothing throws here. The name then lasts as long as the page.
function storedName(name) {
  try {
    if (name) localStorage.setItem(NAME_KEY, name);
    return localStorage.getItem(NAME_KEY);
  } catch {
    return name;
  }
}

/** Draw the screen in `el`. `request` carries a message to Python, and resolves to the reply. */
export function mount(el, request, { by, isPage, silence }) {
  by ||= storedName() || (!isPage && storedName(`guest ${Math.random().toString(36).slice(2, 6)}`));
  let view, tab = "label", options = [], picked = 0, isLiteral = false, turn = 0, isWaiting = false, timer;

  const [head, progress, notes, row, choices, fresh, last, panel] = ["head", "progress", "notes", "row", "choices", "fresh", "last", "panel"].map((name) => part(name));
  const alert = tag("div", { className: "mg-error", role: "alert" });
  const box = tag("input", { placeholder: "Type to find or add a class", ariaLabel: "Find or add a class", autocapitalize: "off", spellcheck: false, maxLength: 200 });
  const skip = () => isReady() && send({ action: "skip", row: view.row.at });
  const undo = () => !isWaiting && view?.last && send({ action: "undo", row: view.last.at }, `Undid ${view.last.verdict} for row ${view.last.name}. Here it is again.`);
  const [undoButton, skipButton] = [button(undo, key("←"), "Undo"), button(skip, "Skip", key("→"))];
  const desk = part("desk", row, part("controls", box, undoButton, skipButton), last, fresh, choices);
  const root = part("label", head, progress, notes, alert, desk, panel);
  last.role = "status";
  root.tabIndex = -1;
  root.dataset.lmSuppressShortcuts = "true"; // Or JupyterLab would take the keys for its own.

  const isReady = () => !isWaiting && view?.row;
  // On a phone, the box would bring up a keyboard that hides the classes.
  const focus = (element = box) => (matchMedia("(pointer: coarse)").matches ? root : element).focus({ preventScroll: true });

  // Resolves to the reply, or to nothing if it failed or a later message has taken its place.
  async function call(message, retry) {
    const mine = ++turn;
    const isChange = ["label", "skip", "undo", "rename"].includes(message.action);
    const complain = (what, why) => mine === turn && fill(alert, words(`${isChange ? what : ""} ${why}`.trim()), button(retry, "Try again"));
    const lost = () => complain("This may not be saved.", silence);
    clearTimeout(timer);
    const clock = setTimeout(lost, PATIENCE * (message.action === "download" ? 15 : 1));
    isWaiting = true;
    const reply = await request({ ...message, by }).catch(() => void lost());
    clearTimeout(clock);
    if (mine !== turn) return;
    isWaiting = false;
    if (reply?.error) complain("Not saved.", reply.error);
    else if (reply) return fill(alert), reply;
  }

  async function send(message, said) {
    const reply = await call(message, () => send(message, said));
    if (!reply) return;
    view = reply;
    show(said);
    if (!view.row && (view.busy || view.stage !== "done")) timer = setTimeout(() => root.isConnected && tab === "label" && send({ action: "next" }), view.busy ? 100 : 3000);
    return true;
  }

  function choose(name, isNew = false) {
    if (!isReady()) return;
    box.value = ""; // At once, since what is typed from now on is for the next row.
    isLiteral = false;
    focus();
    send({ action: "label", row: view.row.at, name, new: isNew, id: Math.random() });
    showChoices();
  }

  function go(to) {
    tab = to;
    desk.hidden = tab !== "label";
    fill(panel);
    showHead();
    if (tab === "label") send({ action: "next" }), focus();
    else ({ answers: showList, ties: showList, classes: showClasses, name: showName })[tab]();
  }

  function showHead() {
    const link = (to, title) => Object.assign(button(() => go(to), title), { ariaCurrent: String(tab === to) });
    const links = [link("label", "Label"), link("answers", "My answers"), link("classes", "Classes"), view?.ties && link("ties", `Disagreements (${view.ties})`)];
    fill(head, ...(view ? [...links, button(download, "Download"), Object.assign(link("name", by), { title: "Change your name" })] : []));
  }

  function show(said) {
    const { stage, answers, remaining } = view;
    const [title, purpose] = STAGES[stage];
    const isDone = stage === "done";
    const figures = counted(answers, "answer") + (remaining && !isDone ? `, about ${remaining.toLocaleString("en")} to go` : "");
    const bar = (isDone || remaining !== null) && tag("progress", { value: isDone ? 1 : answers / (answers + remaining || 1), ariaLabel: "Progress" });
    fill(progress, tag("b", {}, title), words(figures), bar, purpose && part("soft", purpose), view.recheck && !isDone && part("soft", REPEATS));
    fill(notes, ...view.notes.map((note) => tag("p", {}, note)));
    showHead();
    if (view.row) {
      const own = view.row.verdict ? `. Your answer so far: ${view.row.verdict}` : "";
      fill(row, part("soft", `Row ${view.row.name}${own}`), part("contents", ...contents(view.row)));
    } else if (isDone) fill(row, part("text", "The target is reached. No more answers are needed."), button(download, "Download the labels"));
    else fill(row, part("soft", view.busy ? "Choosing the next rows…" : "There is no row for you now: the rest are skipped, unclear, or with other people. New ones will show here."));
    skipButton.disabled = !view.row;
    undoButton.disabled = !view.last;
    last.textContent = said ?? (view.last ? `Saved ${view.last.verdict} for: ${gist(view.last)}` : "");
    showChoices();
    choices.scrollTop = 0;
    choices.style.setProperty("--longest", Math.max(0, ...view.classes.map((name) => name.length)));
    if (isPage && tab === "label" && row.getBoundingClientRect().top < 0) row.scrollIntoView();
  }

  function showChoices(place = 0) {
    const typed = box.value.trim();
    const classes = view?.row ? view.classes : [];
    const likely = view?.row?.likely.filter((name) => classes.includes(name)) ?? [];
    const keys = typed || isLiteral ? new Map() : keysOf(classes, likely);
    const rest = classes.filter((name) => !keys.has(name)).sort(alphabetical);
    const names = typed ? matches(classes, likely, typed) : [...new Set([...keys.keys(), ...(classes.length > KEYS.length ? likely.slice(0, LIKELIEST) : []), ...rest])];
    options = names.map((name) => ({ name, key: keys.get(name) }));
    if (typed && !classes.some((name) => spelling(name) === spelling(typed))) options.push({ name: typed, isNew: true });
    // With nothing typed, nothing is picked until an arrow key is pressed.
    picked = Math.min(Math.max(place - !typed, typed ? 0 : -1), options.length - 1);
    const buttons = options.map(({ name, key: digit, isNew }, at) => {
      const hint = at === picked ? "Enter" : isNew ? "Shift+Enter" : digit;
      const mark = name === likely[0] && classes.length > 1 && tag("small", {}, "likeliest");
      const made = button(() => choose(name, !!isNew), words(isNew ? `New class “${name}”` : name), mark, key(hint));
      return Object.assign(made, { className: at === picked ? "mg-picked" : "", tabIndex: -1 });
    });
    fill(fresh, view?.row && options.at(-1)?.isNew && buttons.pop());
    fill(choices, ...buttons);
    choices.children[picked]?.scrollIntoView({ block: "nearest" });
  }

  function showList() {
    const [action, list] = [tab, part("list")];
    const search = tag("input", { type: "search", placeholder: "Search by text, class or row", ariaLabel: "Search", oninput: load });
    async function open(at) {
      if (!(await send({ action: "open", row: at }))) return;
      [tab, desk.hidden] = ["label", false];
      fill(panel);
      showHead();
      focus();
    }
    async function load() {
      const reply = await call({ action, query: search.value }, load);
      if (!reply) return;
      const items = reply.rows.map((each) => button(() => open(each.at), picture(each), words(gist(each)), tag("b", {}, each.verdict)));
      fill(list, ...items, part("soft", reply.more ? "There are more. Search to find them." : items.length ? "" : "There is none."));
    }
    const help = action === "ties" ? "People disagree on these rows. Open one and answer it: the majority decides." : "Your answers, the latest first. Open one to change it.";
    fill(panel, part("soft", help), search, list);
    focus(search);
    load();
  }

  function showClasses() {
    const form = (old) => {
      const input = tag("input", { value: old, ariaLabel: `Name of ${old}`, maxLength: 200 });
      const save = tag("button", { hidden: true });
      const twin = () => view.classes.find((name) => name !== old && spelling(name) === spelling(input.value));
      input.oninput = () => Object.assign(save, { hidden: [old, ""].includes(input.value.trim()), textContent: twin() ? `Merge into “${twin()}”` : "Rename" });
      async function onsubmit(event) {
        event.preventDefault();
        const name = twin() ?? input.value.trim();
        if (save.hidden || (twin() && !confirm(`Merge “${old}” into “${name}”, for everyone? This cannot be undone.`))) return;
        if (await send({ action: "rename", old, name })) showClasses();
      }
      return tag("form", { onsubmit }, input, save);
    };
    const help = "Edit a name to rename the class for everyone. Give it another class's name to merge the two.";
    fill(panel, part("soft", view.classes.length ? help : "There is no class yet."), part("list", ...[...view.classes].sort(alphabetical).map(form)));
    focus(panel.querySelector("input") ?? root);
  }

  function showName() {
    const input = tag("input", { value: by || "", placeholder: "Your name", ariaLabel: "Your name", required: true, pattern: ".*\\S.*", maxLength: 200 });
    const onsubmit = (event) => (event.preventDefault(), (by = storedName(input.value.trim())), go("label"));
    fill(panel, part("text", "Who is labelling?"), part("soft", "Your answers are kept under this name. Use the same one each time."), tag("form", { onsubmit }, input, tag("button", {}, "Start")));
    input.focus();
  }

  async function download() {
    if (isWaiting) return;
    const reply = await call({ action: "download" }, download);
    if (!reply) return;
    const bytes = Uint8Array.from(atob(reply.content), (letter) => letter.charCodeAt(0));
    const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
    tag("a", { href, download: reply.name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    if (!view.row) send({ action: "next" });
  }

  function actionOf({ key: pressed, shiftKey, target }) {
    const typed = box.value.trim();
    const move = (step) => () => showChoices(picked + !typed + step);
    if (pressed === "ArrowDown" || pressed === "ArrowUp") return move(pressed === "ArrowUp" ? -1 : 1);
    if (pressed === "Escape") return () => ((box.value = ""), (isLiteral = false), showChoices());
    if (pressed === "Enter" && target.tagName !== "BUTTON") {
      const option = shiftKey && options.at(-1)?.isNew ? options.at(-1) : options[picked];
      return () => option && choose(option.name, !!option.isNew);
    }
    if (box.value) return;
    if (pressed === "/") return () => ((isLiteral = true), box.focus(), showChoices());
    // Between batches no key has a class, and a digit must not become a search.
    if (KEYS.includes(pressed) && !isLiteral && !view?.row && keysOf(view?.classes ?? [], view?.classes ?? []).size) return () => {};
    const option = options.find((each) => each.key === pressed);
    return option ? () => choose(option.name) : { ArrowLeft: undo, ArrowRight: skip }[pressed];
  }

  function onkeydown(event) {
    event.stopPropagation();
    if (tab !== "label" || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    const action = actionOf(event);
    if (!action) return void (/^\S$/u.test(event.key) && box.focus()); // Typing searches.
    event.preventDefault();
    // A key that is held down must not label row after row.
    if (!event.repeat || /Up|Down/.test(event.key)) action();
  }

  box.oninput = () => showChoices();
  (isPage ? document : root).addEventListener("keydown", onkeydown);
  el.append(root);
  if (!by) go("name");
  else if (isPage) go("label");
  else send({ action: "next" }); // A notebook keeps the focus until the screen is clicked.
}

function render({ model, el }) {
  const waiting = new Map();
  const receive = ({ id, reply }) => (waiting.get(id)?.(reply), waiting.delete(id));
  const request = (message) =>
    new Promise((resolve) => {
      const id = Math.random().toString(36); // Every view of the widget hears every reply.
      waiting.set(id, resolve);
      model.send({ id, message });
    });
  model.on("msg:custom", receive);
  const silence = "Python does not answer. If a cell is running, wait for it. If the kernel was restarted, run this cell and those that make the campaign again.";
  mount(el, request, { by: model.get("by"), silence });
  return () => model.off("msg:custom", receive);
}

export default { render };
