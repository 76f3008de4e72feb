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
  const words = query.toLowerCase().match(/[^\s"]+/g) ?? [];
  return words.map((word) => (text) => text.toLowerCase().includes(word));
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

// Empty cells come last in either direction, and equal ones keep their order.
function sorted(rows, parts, column, direction) {
  const keyed = rows.map((row) => ({ row, key: sortKey(parts[row.cells[column]]) }));
  keyed.sort(({ key: a }, { key: b }) => {
    if (a === b) return 0;
    if (a === "" || b === "") return a === "" ? 1 : -1;
    return direction * (typeof a === "number" && typeof b === "number" ? a - b : COLLATOR.compare(a, b));
  });
  return keyed.map(({ row }) => row);
}
