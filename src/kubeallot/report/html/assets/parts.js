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

function drawLink({ text, table, match = "", tag = "" }) {
  if (!document.getElementById(table)) return text;
  const link = element("a", "", text);
  link.href = `#${table}`;
  Object.assign(link.dataset, { match, tag });
  return link;
}

function drawMeter({ text, aside, before, after }) {
  const [low, high] = [Math.min(before, after), Math.max(before, after)];
  const bar = element("div", "bar", stretch("kept", 0, low));
  if (high > low) bar.append(stretch(after > before ? "taken" : "freed", low, high));
  return element("div", "meter", element("div", "", text, " ", element("small", "", aside)), bar);
}

function drawNote({ text, lines }) {
  const note = element("div", "");
  if (text) note.append(element("p", "", text));
  if (lines) note.append(element("pre", "", lines.join("\n")));
  return note;
}

function drawGrid({ header, rows }) {
  const used = [...header.keys()].filter((column) => rows.some((row) => row[column]));
  const head = listed("tr", "", used, (column) => element("th", "", header[column]));
  const drawRow = (row) => listed("tr", "", used, (column) => element("td", "", draw(row[column])));
  return element("div", "grid", element("table", "", element("thead", "", head), listed("tbody", "", rows, drawRow)));
}

function drawMark({ text, sign, look, title = "" }) {
  const mark = element("span", `mark ${look}`, element("small", "", text), element("b", "", sign));
  mark.title = title;
  return mark;
}

function drawZone({ title, cores, room }) {
  return element(
    "div",
    "zone",
    element("h3", "", title),
    listed("div", "cores", cores, (core) => listed("div", "core", core, drawMark)),
    listed("div", "room", room, ([name, meter]) => element("div", "", element("b", "", name), drawMeter(meter))),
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
