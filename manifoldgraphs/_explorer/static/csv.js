// Some rows as a CSV file.
"use strict";

function csvCell(value) {
  let cell = String(value ?? "");
  // A spreadsheet would run such a cell as a formula. A leading apostrophe keeps it text.
  if (/^(\s*[=+\-@]|[\t\r])/.test(cell) && !isNumber(cell)) cell = `'${cell}`;
  return /[",;\t\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell;
}

function csvOf(rows) {
  const listed = ([name, cells]) => [name, (row) => cells[row]];
  const columns = [["row", (row) => DATA.names[row]]];
  if (DATA.classes.length) columns.push(["prediction", classOf]);
  columns.push(...Object.entries(DATA.numbers).map(listed));
  if (GIVEN.size) columns.push(["labeled", (row) => (GIVEN.has(row) ? "True" : "False")]);
  if (rows.some((row) => PROPOSED.has(row))) {
    columns.push(["given", (row) => DATA.classes[GIVEN.get(row)]]);
    columns.push(["proposed", (row) => DATA.classes[PROPOSED.get(row)]]);
  }
  if (DATA.text) columns.push(listed(["text", DATA.text]));
  columns.push(...DATA.columns.map(listed));
  const header = columns.map(([name]) => name);
  const lines = [header, ...rows.map((row) => columns.map(([, cellOf]) => cellOf(row)))];
  return lines.map((cells) => `${cells.map(csvCell).join(",")}\r\n`).join("");
}

function download(rows) {
  // Without the byte order mark, Excel does not read the file as UTF-8.
  const file = new Blob(["\ufeff", csvOf(rows)], { type: "text/csv" });
  const link = document.createElement("a");
  Object.assign(link, { href: URL.createObjectURL(file), download: "selection.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
