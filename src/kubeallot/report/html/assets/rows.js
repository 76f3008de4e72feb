// Filters and sorts rows. A row's cells, details and tags are numbers into the page's one list of parts,
// so a text that 50,000 rows share is searched once.

// The fields of a part that hold what a reader sees, other than headings.
const CONTENT = ["text", "aside", "lines", "parts", "rows"];
const COLLATOR = new Intl.Collator("en", { numeric: true });

function someText(part, test) {
  if (typeof part === "string") return test(part);
  if (Array.isArray(part)) return part.some((each) => someText(each, test));
  return CONTENT.some((field) => field in part && someText(part[field], test));
}

// A query in quotes is one whole value. Any other is words, each of which must occur in the row.
function testsOf(query) {
  const whole = /^"(.+)"$/s.exec(query.trim());
  if (whole) return [(text) => text === whole[1]];
  return (query.match(/[^\s"]+/g) ?? []).map((word) => {
    const pattern = new RegExp(word.replace(/\W/g, "\\$&"), "i");
    return (text) => pattern.test(text);
  });
}

function filtered(rows, parts, query, tag) {
  let kept = tag ? rows.filter((row) => row.tags.some((number) => parts[number] === tag)) : rows;
  for (const test of testsOf(query)) {
    const known = new Array(parts.length);
    const passes = (number) => (known[number] ??= someText(parts[number], test));
    kept = kept.filter((row) => row.cells.some(passes) || row.details.some(passes));
  }
  return kept;
}

function sortKey(part) {
  if (typeof part === "string") return part;
  return part.parts ? sortKey(part.parts[0]) : (part.value ?? part.text);
}

function compare(a, b) {
  return typeof a === "number" && typeof b === "number" ? a - b : COLLATOR.compare(a, b);
}

// Empty cells come last in either direction. Rows with one key keep their order, and are compared as one.
function sorted(rows, parts, column, direction) {
  const groups = new Map([["", []]]);
  for (const row of rows) {
    const key = sortKey(parts[row.cells[column]]);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(row);
  }
  const keys = [...groups.keys()].slice(1).sort((a, b) => direction * compare(a, b));
  return [...keys, ""].flatMap((key) => groups.get(key));
}
