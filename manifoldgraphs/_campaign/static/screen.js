// The labelling screen, for a notebook and for a page. Users' text enters it only as text nodes.

const KEYS = [..."1234567890"];
const LIKELIEST = 5; // Of many classes. More would be slower to read than to search.
const SMALL_IMAGE = 32; // Up to this many pixels a side, an image is enlarged without blurring.
const LONG_CELL = 40; // A cell of more characters is set as a text to read.
const LONG_TEXT = 400; // A text of more characters gets a smaller type.
const PATIENCE = 4000; // Milliseconds without a reply, before the screen says so.
const NAME_KEY = "manifoldgraphs-name";
const LOOK_EVERY = 2000; // Milliseconds between looks at what colleagues have changed.
const LISTS = {
  answers: "Your answers, the latest first. Open one to change it.",
  rows: "Find any row, and open it to give it a class, or to correct the label that it came with.",
  skipped: "The rows that were skipped. Open one to answer it, and those after it follow.",
  ties: "People disagree on these rows. Talk one over, open it, and choose the class that stands.",
};
const NOT_ON_DISK = "Nothing is on disk: these answers are lost when the program or notebook stops. Download them before then.";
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
const isSaveKey = (event) => (event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "s";
const gist = (row) => row.text || row.columns.map(([, cell]) => cell).join(" · ") || `Row ${row.name}`;

// Which digit gives which class. With few classes, each keeps its key from row to row.
function keysOf({ classes, keys }, likely) {
  if (classes.length <= KEYS.length) return new Map(classes.map((name, at) => [name, keys[at]]).filter(([, digit]) => digit));
  if (classes.some((name) => /^\d+$/.test(name))) return new Map(); // Key 2 must not give class 7.
  return new Map(likely.slice(0, LIKELIEST).map((name, at) => [name, KEYS[at]]));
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
  const prose = (cell) => tag("div", { className: cell.length > LONG_TEXT ? "mg-text mg-long" : "mg-text", dir: "auto" }, cell);
  if (!text && !image && columns.length === 1) return [prose(columns[0][1])];
  const cells = columns.map(([name, cell]) => {
    const isProse = cell.length > LONG_CELL;
    return part(isProse ? "wide" : "cell", tag("dt", {}, name), tag("dd", { dir: "auto" }, isProse && !text ? prose(cell) : cell));
  });
  return [picture(row), (text || cells.length) && tag("div", {}, text && prose(text), cells.length && tag("dl", {}, ...cells))];
}

// The line above a row.
function caption({ name, votes, verdict, came_as }) {
  if (votes) return `Row ${name}. ${votes}. The class that you choose settles it.`;
  return [`Row ${name}`, came_as && `It came as ${came_as}`, verdict && `Your answer so far: ${verdict}`].filter(Boolean).join(". ");
}

// The line on a person's last step, which an undo would take back.
function receipt({ last, on_disk }) {
  if (!last) return "";
  const verb = on_disk ? "Saved" : "Noted";
  if (last.action === "rename") return `${verb} ${last.verdict}.${last.is_final ? " A merge cannot be undone." : ""}`;
  if (last.action === "keep") return `Left as it was: ${gist(last)}`;
  return `${verb} ${last.verdict} for: ${gist(last)}`;
}

function undoReceipt({ action, verdict, name }) {
  if (action === "rename") return `Undid ${verdict}.`;
  if (action === "keep") return `Here is row ${name} again. Nothing was changed.`;
  return `Undid ${verdict} for row ${name}. Here it is again.`;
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
  let view; // Python's last reply.
  let tab = "label";
  let options = []; // The classes on view.
  let picked = -1; // The one that Enter gives.
  let isLiteral = false; // Whether digits are typed, and give no class.
  let turn = 0; // Counts the messages, so that a late reply is known.
  let isWaiting = false;
  let timer;

  const [head, progress, notes, row, choices, fresh, last, panel] = ["head", "progress", "notes", "row", "choices", "fresh", "last", "panel"].map((name) => part(name));
  const alert = tag("div", { className: "mg-error", role: "alert" });
  const box = tag("input", { placeholder: "Find or add a class", ariaLabel: "Find or add a class", autocapitalize: "off", spellcheck: false, maxLength: 200 });
  const aboutRow = () => ({ row: view.row.at, intent: view.row.intent, among: view.row.among, id: Math.random() });
  const skip = () => isReady() && send({ action: "skip", ...aboutRow() });
  const canUndo = () => view?.last && !view.last.is_final;
  const undo = () => !isWaiting && canUndo() && send({ action: "undo", row: view.last.at, number: view.last.number }, undoReceipt(view.last));
  const [undoButton, skipButton] = [button(undo, key("←"), "Undo"), button(skip, "Skip", key("→"))];
  const desk = part("desk", row, part("answer", part("controls", box, undoButton, skipButton), last, fresh, choices));
  const root = part("label", head, progress, notes, alert, desk, panel);
  last.role = "status";
  root.tabIndex = -1;

  const isReady = () => !isWaiting && view?.row;
  // On a phone, the box would bring up a keyboard that hides the classes.
  const focus = (element = box) => (matchMedia("(pointer: coarse)").matches ? root : element).focus({ preventScroll: true });

  // Resolves to the reply, or to nothing if it failed or a later message has taken its place.
  async function call(message, retry) {
    const mine = ++turn;
    const isChange = ["label", "skip", "undo", "rename"].includes(message.action);
    const complain = (what, why, isRefused) => {
      if (mine !== turn) return;
      fill(alert, words(`${isChange ? what : ""} ${why}`.trim()), !isRefused && button(retry, "Try again"));
      alert.scrollIntoView({ block: "nearest" });
    };
    const lost = () => complain("This may not be saved.", silence);
    clearTimeout(timer);
    const clock = setTimeout(lost, PATIENCE * (["download", "report"].includes(message.action) ? 15 : 1));
    isWaiting = true;
    const reply = await request({ ...message, by }).catch(() => void lost());
    clearTimeout(clock);
    if (mine !== turn) return;
    isWaiting = false;
    if (!reply) return;
    lookLater();
    if (reply.error) return void complain("Not saved.", reply.error, reply.refused);
    fill(alert);
    return reply;
  }

  // Resolves to the reply, which is on the screen by then, unless it asks about a merge.
  async function send(message, said) {
    const reply = await call(message, () => send(message, said));
    if (!reply || reply.merge) return reply;
    view = reply;
    show(said);
    lookLater();
    return reply;
  }

  function lookLater() {
    clearTimeout(timer);
    timer = setTimeout(look, view?.busy && !view.row && tab === "label" ? 100 : LOOK_EVERY);
  }

  // Bring in what colleagues have changed, and leave the row and the keys at work.
  async function look() {
    if (!view || isWaiting) return;
    if (!root.isConnected) return lookLater(); // A notebook takes out the cells that are not in view.
    const lacksRow = tab === "label" && !view.row && (view.busy || view.stage !== "done");
    // A notebook's kernel is left in peace while its user is elsewhere.
    const isWatched = !document.hidden && (isPage || root.matches(":focus-within, :hover"));
    if (!lacksRow && !isWatched) return lookLater();
    const mine = turn;
    const message = lacksRow ? { action: "next" } : { action: "look", seen: view.seen, has_row: !!view.row };
    const news = await request({ ...message, by }).catch(() => ({ error: silence }));
    if (mine !== turn) return;
    // A wait keeps its words while Python looks for rows once more.
    if (lacksRow && view.wait && news.busy && !news.row && !news.wait) view.busy = true;
    else if (news.error && lacksRow) {
      view = { ...view, busy: false, wait: news.error };
      showRow();
    } else if (!news.error) takeNews(news, lacksRow);
    lookLater();
  }

  function takeNews(news, isWhole) {
    const before = view;
    view = isWhole ? news : { ...view, ...news };
    const differs = (...names) => names.some((name) => JSON.stringify(before[name]) !== JSON.stringify(view[name]));
    if (!isWhole && view.row && view.stage === "audit") view.row = { ...view.row, likely: [] };
    // Only what has changed is drawn again, or a button could vanish under a click.
    if (differs("title", "answers", "remaining", "found")) showProgress();
    if (differs("title", "notes", "skips_matter", "ties")) showNotes();
    if (differs("ties", "skipped")) showHead();
    if (differs("row", "wait", "stage") && isWhole) showRow();
    if (differs("row", "classes", "keys")) showChoices();
    if (differs("classes") && tab === "classes" && !panel.querySelector("form button:not([hidden])")) showClasses();
  }

  function choose(name, isNew = false) {
    if (!isReady()) return;
    box.value = ""; // At once, since what is typed from now on is for the next row.
    isLiteral = false;
    focus();
    send({ action: "label", ...aboutRow(), name, new: isNew });
    showChoices();
  }

  function go(to) {
    tab = to;
    desk.hidden = tab !== "label";
    fill(panel);
    showHead();
    if (tab === "label") send({ action: "next" }), focus();
    else if (tab === "name") showName();
    else if (tab === "classes") showClasses(), look();
    else showList();
  }

  async function open(at, among) {
    if (!(await send({ action: "open", row: at, among }))) return;
    tab = "label";
    desk.hidden = false;
    fill(panel);
    showHead();
    focus();
  }

  async function openSkipped() {
    const list = await call({ action: "skipped", query: "" }, openSkipped);
    if (list?.rows.length) open(list.rows[0].at, "skipped");
  }

  function show(said) {
    showHead();
    showProgress();
    showNotes();
    showRow();
    undoButton.disabled = !canUndo();
    last.textContent = said ?? receipt(view);
    showChoices();
    choices.scrollTop = 0;
    if (tab === "label" && row.getBoundingClientRect().top < 0 && (isPage || root.matches(":focus-within"))) row.scrollIntoView();
  }

  function showHead() {
    if (!view) return;
    const link = (to, title) => Object.assign(button(() => go(to), title), { ariaCurrent: String(tab === to) });
    fill(
      head,
      link("label", "Label"),
      link("answers", "My answers"),
      link("rows", "All rows"),
      link("classes", "Classes"),
      view.skipped && link("skipped", `Skipped (${view.skipped})`),
      view.ties && link("ties", `Disagreements (${view.ties})`),
      button(download, "Download"),
      Object.assign(link("name", by), { title: "Change your name" }),
    );
  }

  function showProgress() {
    const { title, purpose, answers, remaining, found } = view;
    const isDone = view.stage === "done";
    const isUnderWay = !isDone && title !== "Held up";
    const figures = [counted(answers, "answer"), found !== null && `${counted(found, "row")} found`, isUnderWay && remaining && `about ${remaining.toLocaleString("en")} to go`];
    const share = isDone ? 1 : answers / (answers + remaining || 1);
    const bar = (isDone || (isUnderWay && remaining !== null)) && tag("progress", { value: share, ariaLabel: "Progress" });
    fill(progress, tag("b", {}, title), words(figures.filter(Boolean).join(", ")), bar, purpose && part("soft", purpose), view.recheck && isUnderWay && part("soft", REPEATS));
  }

  function showNotes() {
    const isHeldUp = view.title === "Held up";
    const remedies = part(
      "remedies",
      view.skipped && (view.skips_matter || isHeldUp) && button(openSkipped, "Answer the skipped rows"),
      view.ties && (view.stage === "done" || isHeldUp) && button(() => go("ties"), "Settle the rows"),
    );
    fill(notes, ...[!view.on_disk && NOT_ON_DISK, ...view.notes].map((note) => note && tag("p", {}, note)), remedies);
  }

  function downloads() {
    const report = (examples, title) => button(() => download({ action: "report", examples }), title);
    return part("remedies", button(download, "Download the labels"), report(true, "Download the report"), report(false, "Report without rows, for private data"));
  }

  function showRow() {
    if (view.row) fill(row, part("soft", caption(view.row)), part("contents", ...contents(view.row)));
    else if (view.wait) fill(row, part("text", view.wait), view.stage === "done" && downloads());
    else fill(row, part("soft", "Choosing the next rows…"));
    skipButton.disabled = !view.row;
  }

  function showChoices(place) {
    const typed = box.value.trim();
    const classes = view?.row ? view.classes : [];
    const likely = view?.row?.likely.filter((name) => classes.includes(name)) ?? [];
    const keys = typed || isLiteral || !view?.row ? new Map() : keysOf(view, likely);
    const order = classes.every((name) => keys.get(name) === name) ? [...keys.keys()].sort() : keys.keys();
    const first = classes.length > KEYS.length ? likely.slice(0, LIKELIEST) : order;
    const names = typed ? matches(classes, likely, typed) : [...new Set([...first, ...[...classes].sort(alphabetical)])];
    options = names.map((name) => ({ name, key: keys.get(name) }));
    if (typed && !classes.some((name) => spelling(name) === spelling(typed))) options.push({ name: typed, isNew: true });
    // Only an arrow key picks a new class, so Enter never makes one by accident.
    const lowest = typed && names.length ? 0 : -1;
    picked = Math.min(Math.max(place ?? lowest, lowest), options.length - 1);
    const buttons = options.map(({ name, key: digit, isNew }, at) => {
      const hint = at === picked ? "Enter" : isNew ? "Shift+Enter" : digit;
      const mark = name === likely[0] && classes.length > 1 && tag("small", {}, "likeliest");
      const title = words(isNew ? `New class “${name}”` : name);
      const description = view?.descriptions[classes.indexOf(name)];
      const made = button(() => choose(name, !!isNew), title, mark, key(hint), description && part("description", description));
      return Object.assign(made, { className: at === picked ? "mg-picked" : "", tabIndex: -1 });
    });
    const advice = view?.row && !names.length && part("soft", typed ? "No class matches." : "There is no class yet. Type a name to add one.");
    fill(fresh, advice, view?.row && options.at(-1)?.isNew && buttons.pop());
    fill(choices, ...buttons);
    const lengths = view?.descriptions.some(Boolean) ? [Infinity] : classes.map((name) => name.length);
    choices.style.setProperty("--longest", Math.min(Math.max(0, ...lengths), 200));
    choices.children[picked]?.scrollIntoView({ block: "nearest" });
  }

  function showList() {
    const [action, list] = [tab, part("list")];
    const search = tag("input", { type: "search", placeholder: "Search by text, class or row", ariaLabel: "Search", oninput: load });
    async function load() {
      const reply = await call({ action, query: search.value }, load);
      if (!reply) return;
      const items = reply.rows.map((each) => button(() => open(each.at, action), picture(each), words(gist(each)), tag("b", {}, each.verdict)));
      fill(list, ...items, part("soft", reply.more ? "There are more. Search to find them." : items.length ? "" : "There is none."));
    }
    fill(panel, part("soft", LISTS[action]), search, list);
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
        if (save.hidden) return;
        // Python knows of a class that a colleague has only just added, so it says when to ask.
        const message = { action: "rename", old, name: input.value.trim() };
        let reply = await send(message);
        if (reply?.merge) {
          if (!confirm(`“${reply.merge}” is a class already. Merge “${old}” into it, for everyone? This cannot be undone.`)) return;
          reply = await send({ ...message, name: reply.merge, merge: true });
        }
        if (reply && tab === "classes") showClasses();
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

  async function download(message = { action: "download" }) {
    if (isWaiting) return;
    const reply = await call(message, () => download(message));
    if (!reply) return;
    const bytes = Uint8Array.from(atob(reply.content), (letter) => letter.charCodeAt(0));
    const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
    tag("a", { href, download: reply.name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  function actionOf({ key: pressed, shiftKey, target }) {
    const move = (step) => () => showChoices(picked + step);
    if (pressed === "ArrowDown" || pressed === "ArrowUp") return move(pressed === "ArrowUp" ? -1 : 1);
    if (pressed === "Escape") return () => ((box.value = ""), (isLiteral = false), showChoices());
    if (pressed === "Enter" && target.tagName !== "BUTTON") {
      const option = shiftKey && options.at(-1)?.isNew ? options.at(-1) : options[picked];
      return () => option && choose(option.name, !!option.isNew);
    }
    if (box.value) return;
    if (pressed === "/") return () => ((isLiteral = true), box.focus(), showChoices());
    const option = options.find((each) => each.key === pressed);
    if (option) return () => choose(option.name);
    // Where digits give classes, a stray one must not become a search, not even between batches.
    if (KEYS.includes(pressed) && !isLiteral && view && keysOf(view, view.classes).size) return () => {};
    return { ArrowLeft: undo, ArrowRight: skip }[pressed];
  }

  function onkeydown(event) {
    if (isSaveKey(event)) return;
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
  // JupyterLab would take the screen's keys for its own. It keeps the one that saves the notebook.
  const shareKey = (event) => el.toggleAttribute("data-lm-suppress-shortcuts", !isSaveKey(event));
  window.addEventListener("keydown", shareKey, true);
  mount(el, request, { by: model.get("by"), silence });
  return () => {
    model.off("msg:custom", receive);
    window.removeEventListener("keydown", shareKey, true);
  };
}

export default { render };
