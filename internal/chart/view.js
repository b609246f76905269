// Shows the View that package chart lays out. Text from rows only ever becomes a text node.
const pageSize = 10;
const mostZoom = 1.2;
const element = (id) => document.getElementById(id);
const figure = element("figure");
const svg = element("drawing");
const tip = element("tip");

let view, drawing;
let canDownload = false;
let spot = -1;
let page = 0;
let order = { column: -1, sign: 1 };

function make(tag, text = "") {
  const made = document.createElement(tag);
  made.textContent = text;
  made.dir = "auto";
  return made;
}

function addToDrawing(tag, attributes) {
  const made = document.createElementNS(svg.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return svg.appendChild(made);
}

// The host.

const answers = new Map();
let lastID = 0;
const send = (message) => parent.postMessage({ jsonrpc: "2.0", ...message }, "*");

function request(method, params) {
  send({ id: ++lastID, method, params });
  return new Promise((resolve) => answers.set(lastID, resolve));
}

function applyContext({ theme, styles, safeAreaInsets: inset } = {}) {
  const root = document.documentElement;
  if (theme) root.dataset.theme = theme;
  for (const [name, value] of Object.entries(styles?.variables ?? {})) {
    if (name.startsWith("--") && value) root.style.setProperty(name, value);
  }
  if (inset) document.body.style.padding = `${inset.top}px ${inset.right}px ${inset.bottom}px ${inset.left}px`;
}

const notifications = new Map([
  ["ui/notifications/tool-result", showResult],
  ["ui/notifications/tool-cancelled", () => showMessage("The call was cancelled.")],
  ["ui/notifications/host-context-changed", applyContext],
]);

addEventListener("message", ({ source, data }) => {
  if (source !== parent || data?.jsonrpc !== "2.0") return;
  const { id, method } = data;
  if (method === undefined) answers.get(id)?.(data);
  else if (id === undefined) notifications.get(method)?.(data.params);
  else if (method === "ping" || method === "ui/resource-teardown") send({ id, result: {} });
  else send({ id, error: { code: -32601, message: "Method not found" } });
});

// The result.

function showMessage(text) {
  element("title").textContent = "No chart";
  element("caption").textContent = text;
  for (const id of ["figure", "sheet", "notes", "copy", "controls"]) element(id).hidden = true;
}

function showResult(result) {
  view = result._meta?.["parse.view"];
  if (!view) return showMessage(result.content?.[0]?.text ?? "The host sent no data.");
  drawing = undefined;
  page = 0;
  order = { column: -1, sign: 1 };
  element("title").textContent = view.title;
  element("caption").textContent = view.caption;
  element("notes").textContent = view.notes?.join(" ") ?? "";
  element("notes").hidden = !view.notes;
  element("controls").hidden = view.sheet.rows.length === 0;
  element("toggle").hidden = !view.drawings;
  figure.setAttribute("aria-label", `${view.title}. ${view.caption}. The arrow keys read the values.`);
  element("headers").replaceChildren(...view.sheet.columns.map(makeHeader));
  showTable(!view.drawings);
}

function showTable(asTable) {
  const isEmpty = view.sheet.rows.length === 0;
  if (asTable && isEmpty) element("caption").textContent = "No data";
  figure.hidden = asTable;
  element("sheet").hidden = !asTable || isEmpty;
  element("pager").hidden = !asTable || view.sheet.rows.length <= pageSize;
  element("toggle").textContent = asTable ? "Chart" : "Table";
  if (asTable) fillTable();
  else draw();
}

// The chart.

function draw() {
  const room = element("title").clientWidth;
  const best = view.drawings.findLast(({ width }) => width * 0.92 <= room) ?? view.drawings[0];
  if (best === drawing) return;
  drawing = best;
  figure.style.maxWidth = `${drawing.width * mostZoom}px`;
  svg.setAttribute("viewBox", `0 0 ${drawing.width} ${drawing.height}`);
  svg.replaceChildren();
  for (const shape of drawing.shapes ?? []) drawShape(shape);
  for (const text of drawing.texts ?? []) drawText(text);
  addToDrawing("path", { id: "highlight" });
  pointOut(-1);
}

function drawShape({ ink, path, stroke, spot }) {
  const colour = `var(--${ink})`;
  const made = addToDrawing("path", { d: path, "stroke-width": stroke ?? 0 });
  Object.assign(made.style, stroke ? { fill: "none", stroke: colour } : { fill: colour });
  if (spot !== undefined) made.dataset.spot = spot;
}

function drawText({ text, at: [x, y], anchor, size, ink, width, slanted }) {
  const made = addToDrawing("text", { x, y, "font-size": size, "text-anchor": anchor });
  made.textContent = text;
  made.style.fill = `var(--${ink})`;
  if (slanted) made.setAttribute("transform", `rotate(-45 ${x} ${y})`);
  // The host's font may be wider than the one that the layout measured.
  const excess = made.getComputedTextLength() / (width + 2);
  if (excess > 1) made.setAttribute("font-size", size / excess);
}

function highlightPath() {
  const { along, band, plot } = drawing;
  const [x, y] = drawing.spots[spot];
  if (along === "x") return `M${x - band / 2} ${plot.top}h${band}V${plot.bottom}h${-band}`;
  if (along === "y") return `M${plot.left} ${y - band / 2}v${band}H${plot.right}v${-band}`;
  return pointedSlice().path;
}

const pointedSlice = () => drawing.shapes.find((shape) => shape.spot === spot);

function tipLine({ name, values }, index) {
  const line = document.createElement("div");
  const swatch = make("i");
  swatch.style.background = drawing.along ? `var(--series${index})` : `var(--${pointedSlice().ink})`;
  line.append(swatch, make("span", name), make("b", values[spot] || "no value"));
  return line;
}

// pointOut shows the values of one label, or of none for -1.
function pointOut(index) {
  spot = index;
  element("highlight").setAttribute("d", spot < 0 ? "" : highlightPath());
  if (spot < 0) {
    tip.style.transform = "";
    return tip.replaceChildren();
  }
  tip.replaceChildren(make("strong", view.labels[spot]), ...view.series.map(tipLine));
  const zoom = figure.clientWidth / drawing.width;
  const [x, y] = drawing.spots[spot].map((n) => n * zoom);
  const { offsetWidth: width, offsetHeight: height } = tip;
  const offset = 10 + (drawing.band * zoom) / 2;
  const beside = x + offset + width <= figure.clientWidth ? x + offset : x - offset - width;
  const left = Math.max(0, drawing.along === "y" ? figure.clientWidth - width : beside);
  const top = drawing.along === "x" ? y : Math.max(0, Math.min(y - height / 2, figure.clientHeight - height));
  tip.style.transform = `translate(${left}px, ${top}px)`;
}

function followPointer({ target, clientX, clientY }) {
  if (!drawing.along) return pointOut(Number(target.dataset.spot ?? -1));
  const at = new DOMPoint(clientX, clientY).matrixTransform(svg.getScreenCTM().inverse());
  const distances = drawing.spots.map(([x, y]) => Math.abs(drawing.along === "x" ? x - at.x : y - at.y));
  pointOut(distances.indexOf(Math.min(...distances)));
}

figure.addEventListener("pointermove", followPointer);
figure.addEventListener("pointerdown", followPointer);
figure.addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && pointOut(-1));
figure.addEventListener("blur", () => pointOut(-1));
figure.addEventListener("keydown", (event) => {
  const last = (drawing.spots?.length ?? 0) - 1;
  const before = Math.max(spot - 1, 0);
  const after = spot + 1;
  const moves = { ArrowLeft: before, ArrowUp: before, ArrowRight: after, ArrowDown: after, Home: 0, End: last };
  if (event.key === "Escape") pointOut(-1);
  if (!(event.key in moves)) return;
  event.preventDefault();
  pointOut(Math.min(moves[event.key], last));
});

// The table.

const collator = new Intl.Collator(undefined, { numeric: true });

function makeHeader({ name, isNumber }, column) {
  const header = document.createElement("th");
  header.scope = "col";
  header.classList.toggle("number", isNumber);
  header.appendChild(make("button", name)).onclick = () => {
    order = { column, sign: order.column === column ? -order.sign : 1 };
    page = 0;
    for (const other of element("headers").children) other.ariaSort = null;
    header.ariaSort = order.sign > 0 ? "ascending" : "descending";
    fillTable();
  };
  return header;
}

// Cells with no value come last. Numbers that are one double are told apart by their digits.
function sortedRows() {
  const { column, sign } = order;
  if (column < 0) return view.sheet.rows;
  const { isNumber } = view.sheet.columns[column];
  const byDigits = (a, b) => collator.compare(a, b) * (isNumber && a.startsWith("-") ? -1 : 1);
  const compare = (a, b) => (isNumber && Number(a) - Number(b)) || byDigits(a, b);
  return [...view.sheet.rows].sort(({ [column]: a }, { [column]: b }) => !a - !b || sign * compare(a, b));
}

function makeRow(cells) {
  const row = document.createElement("tr");
  for (const [column, text] of cells.entries()) {
    const cell = row.appendChild(make("td", text));
    cell.title = text;
    cell.classList.toggle("number", view.sheet.columns[column].isNumber);
  }
  return row;
}

function fillTable() {
  const rows = sortedRows();
  const lastPage = Math.ceil(rows.length / pageSize) - 1;
  page = Math.max(0, Math.min(page, lastPage));
  const first = page * pageSize;
  const shown = rows.slice(first, first + pageSize);
  element("rows").replaceChildren(...shown.map(makeRow));
  element("place").textContent = `${first + 1}–${first + shown.length} of ${rows.length}`;
  element("previous").ariaDisabled = page === 0;
  element("next").ariaDisabled = page === lastPage;
}

function turnPage(by) {
  page += by;
  fillTable();
}

// The download.

// A spreadsheet would run text that starts like a formula.
function csvCell(text, isNumber) {
  if (isNumber && Number.isFinite(Number(text))) return text;
  const inert = /^[\t\r]|^\s*[=+\-@]/.test(text) ? `'${text}` : text;
  return `"${inert.replaceAll('"', '""')}"`;
}

async function download() {
  const { columns } = view.sheet;
  const header = columns.map(({ name }) => csvCell(name, false));
  const rows = sortedRows().map((row) => row.map((text, i) => csvCell(text, columns[i].isNumber)));
  const csv = [header, ...rows].map((cells) => `${cells.join(",")}\r\n`).join("");
  const words = view.title.match(/[\p{L}\p{M}\p{N}]+/gu) ?? ["chart"];
  const name = encodeURIComponent([...words.join("-")].slice(0, 60).join(""));
  if (canDownload) {
    // Excel needs the byte-order mark to read accents.
    const resource = { uri: `file:///${name}.csv`, mimeType: "text/csv", text: `\uFEFF${csv}` };
    const { result } = await request("ui/download-file", { contents: [{ type: "resource", resource }] });
    if (result && !result.isError) return;
  }
  element("copy").hidden = false;
  element("csv").value = csv;
  element("csv").select();
}

element("toggle").onclick = () => showTable(!figure.hidden);
element("previous").onclick = () => turnPage(-1);
element("next").onclick = () => turnPage(1);
element("download").onclick = download;

applyContext({ theme: matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light" });
const { result: host } = await request("ui/initialize", {
  protocolVersion: "2026-01-26",
  appInfo: { name: "parse_mcp chart", version: "1" },
  appCapabilities: { availableDisplayModes: ["inline"] },
});
canDownload = Boolean(host?.hostCapabilities?.downloadFile);
applyContext(host?.hostContext);
send({ method: "ui/notifications/initialized", params: {} });

new ResizeObserver(() => {
  const { width, height } = document.body.getBoundingClientRect();
  send({ method: "ui/notifications/size-changed", params: { width: Math.ceil(width), height: Math.ceil(height) } });
}).observe(document.body);
addEventListener("resize", () => figure.hidden || draw());
