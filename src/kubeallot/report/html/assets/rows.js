// Filters and sorts rows. A row's cells, details, tags and keys are numbers into the page's one list of parts,
// so a text that 50,000 rows share is searched once.

// The fields of a part that hold what a reader sees, other than headings.
const CONTENT = ["text", "aside", "lines", "commands", "parts", "rows"];
const COLLATOR = new Intl.Collator("en", { numeric: true });

function someText(part, test) {
  if (typeof part === "string") return test(part);
  if (Array.isArray(part)) return part.some((each) => someText(each, test));
  return CONTENT.some((field) => field in part && someText(part[field], test));
}

// Each word of a filter must occur in the row. One in quotes must be a whole value, or a whole part of a
// value such as namespace/name.
function testsOf(filter) {
  return [...filter.matchAll(/"([^"]+)"|[^\s"]+/g)].map(([word, quoted]) => {
    const literal = (quoted ?? word).replace(/\W/g, "\\$&");
    const pattern = new RegExp(quoted ? `(^|/)${literal}($|/)` : literal, "i");
    return (text) => pattern.test(text);
  });
}

// Returns a test of a part's number, which looks at each part only once.
function testOfParts(parts, test) {
  const known = new Array(parts.length);
  return (number) => (known[number] ??= someText(parts[number], test));
}

// Applies every choice of a view but its tag.
function filtered(rows, parts, { filter, inside, namespace, only }) {
  let kept = namespace ? rows.filter((row) => parts[row.namespace] === namespace) : rows;
  if (only) {
    const passes = testOfParts(parts, (text) => text === only);
    kept = kept.filter((row) => row.cells.some(passes) || row.keys.some(passes));
  }
  for (const test of testsOf(filter)) {
    const passes = testOfParts(parts, test);
    kept = kept.filter((row) => row.cells.some(passes) || (inside && row.details.some(passes)));
  }
  return kept;
}

function tagged(rows, parts, tag) {
  return tag ? rows.filter((row) => row.tags.some((number) => parts[number] === tag)) : rows;
}

function tagCounts(rows, parts) {
  const counts = new Map();
  for (const row of rows) {
    for (const number of row.tags) counts.set(parts[number], (counts.get(parts[number]) ?? 0) + 1);
  }
  return counts;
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
