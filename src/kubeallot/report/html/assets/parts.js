// Draws the parts of model.py. Strings only ever become text nodes.

function element(name, className, ...children) {
  const made = document.createElement(name);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// For lists of any length, which a call's arguments cannot hold.
function listed(name, className, items, drawItem) {
  const made = element(name, className);
  for (const item of items) made.append(drawItem(item));
  return made;
}

function stretch(className, from, to) {
  const made = element("span", className);
  made.style.left = `${from}%`;
  made.style.width = `${to - from}%`;
  return made;
}

function drawLink({ text, table, only, tag }) {
  if (!document.getElementById(table)) return text;
  const link = element("a", "", text);
  link.href = addressOf(table, [[table, viewOf({ only, tag })]]);
  return link;
}

// What stands between backticks becomes a code span.
function drawProse({ text }) {
  const pieces = text.split(/`([^`]+)`/).entries();
  return listed("span", "", pieces, ([index, piece]) => (index % 2 ? element("code", "", piece) : piece));
}

function drawMeter({ text, aside, before, after }) {
  const [low, high] = [Math.min(before, after), Math.max(before, after)];
  const bar = element("div", "bar", stretch("kept", 0, low));
  if (high > low) bar.append(stretch(after > before ? "taken" : "freed", low, high));
  return element("div", "meter", element("div", "", text, " ", element("small", "", aside)), bar);
}

function drawNote({ text, lines, commands, link }) {
  const note = element("div", "");
  if (text || link) note.append(element("p", "", text ? drawProse({ text }) : "", " ", link ? drawLink(link) : ""));
  if (lines) note.append(element("pre", "", lines.join("\n")));
  if (commands) note.append(drawCommands(commands));
  return note;
}

// A cell carries its column's heading, which a narrow window shows beside it.
function drawCell(part, heading) {
  const cell = element("td", "", draw(part));
  cell.dataset.label = heading;
  return cell;
}

function drawGrid({ header, rows }) {
  const used = [...header.keys()].filter((column) => rows.some((row) => row[column]));
  const head = listed("tr", "", used, (column) => element("th", "", header[column]));
  const drawRow = (row) => listed("tr", "", used, (column) => drawCell(row[column], header[column]));
  return element("table", "grid", element("thead", "", head), listed("tbody", "", rows, drawRow));
}

function drawMark({ text, sign, look, title = "" }) {
  const mark = element("span", `mark ${look}`, element("small", "", text), element("b", "", sign));
  mark.title = title;
  return mark;
}

function drawResource([name, meter]) {
  return element("div", "", element("b", "", name), drawMeter(meter));
}

function drawZone({ title, cores, resources }) {
  return element(
    "div",
    "zone",
    element("h3", "", title),
    listed("div", "cores", cores, (core) => listed("div", "core", core, drawMark)),
    listed("div", "resources", resources, drawResource),
  );
}

function drawZones({ zones, key }) {
  const legend = listed("p", "key", key, (mark) => element("span", "", drawMark({ ...mark, text: "" }), mark.text));
  if (key.length) legend.append("A column is a core.");
  return element("div", "", listed("div", "zones", zones, drawZone), legend);
}

const DRAWERS = {
  Amount: ({ text }) => text,
  Badge: ({ text, tone }) => element("span", `badge ${tone}`, text),
  Grid: drawGrid,
  Link: drawLink,
  Mark: drawMark,
  Meter: drawMeter,
  Note: drawNote,
  Prose: drawProse,
  Stack: ({ parts }) => listed("div", "stack", parts, (part) => element("div", "", draw(part))),
  ZoneTable: drawZones,
};

function draw(part) {
  return typeof part === "string" ? part : DRAWERS[part.type](part);
}

function drawDetails(parts) {
  const list = element("dl", "details");
  for (const part of parts) list.append(element("dt", part.tone, part.label), element("dd", "", draw(part)));
  return list;
}
