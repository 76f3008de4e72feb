// One section's table. It shows a view, which is a set of the choices that address.js lists.
// Only the rows of the current page are in the document.

const DIRECTIONS = { ascending: 1, descending: -1 };
// A change of any of these gives other rows, and so starts again at the first page.
const SELECTING = ["filter", "inside", "namespace", "tag", "only", "sort", "order"];

const thousands = (number) => number.toLocaleString("en");

class Table {
  constructor(section, rows, parts, navigation) {
    Object.assign(this, { section, parts, navigation });
    this.rows = rows.map(([cells, details, tags, keys, namespace], id) => ({ id, cells, details, tags, keys, namespace }));
    this.startsOpen = "startsOpen" in section.dataset;
    this.view = null;

    this.body = this.find("tbody");
    this.headers = this.findAll("th");
    this.headings = this.headers.map((header) => header.textContent);
    this.tagButtons = this.findAll(".tag");
    this.defaultSize = this.find(".size").value;
    this.listen();
  }

  find(selector) {
    return this.section.querySelector(selector);
  }

  findAll(selector) {
    return [...this.section.querySelectorAll(selector)];
  }

  listen() {
    const on = (selector, type, act) => {
      for (const control of this.findAll(selector)) control.addEventListener(type, () => act(control));
    };
    on(".filter", "input", (input) => this.select({ filter: input.value }, input));
    on(".search-inside", "change", ({ checked }) => this.select({ inside: checked ? "yes" : "" }));
    on(".namespace", "change", ({ value }) => this.select({ namespace: value }));
    on(".tag", "click", ({ value }) => this.select({ tag: value === this.view.tag ? "" : value }));
    on(".only", "click", () => {
      this.find(".filter").focus();
      this.select({ only: "" });
    });
    on("th", "click", (header) => this.select(this.nextOrder(header.textContent)));
    on(".size", "change", ({ value }) => this.choose({ rows: value, page: Math.floor(this.start / value) + 1 }));
    on(".previous", "click", () => this.turn(-1, ".previous"));
    on(".next", "click", () => this.turn(1, ".next"));
  }

  choose(choices, cause) {
    this.navigation.step(this.section.id, () => this.show({ ...this.view, ...choices }), cause);
  }

  select(choices, cause) {
    this.choose({ ...choices, page: "" }, cause);
  }

  // Shows the rows that a link leads to. If that is a single row, it is opened.
  narrow({ only, tag }) {
    const { sort, order, rows, toggled } = this.view;
    this.show(viewOf({ only, tag, sort, order, rows, toggled }));
    if (this.matching.length === 1) this.find(".opener[aria-expanded=false]")?.closest("tr").toggleRow();
  }

  // A column of bars starts with the fullest, and any other with the least. The third press undoes the sort.
  nextOrder(heading) {
    const column = this.headings.indexOf(heading);
    const hasBars = this.rows.some((row) => this.parts[row.cells[column]].type === "Meter");
    const orders = hasBars ? ["descending", "ascending"] : ["ascending", "descending"];
    const order = orders[this.view.sort === heading ? orders.indexOf(this.view.order) + 1 : 0];
    return order ? { sort: heading, order } : { sort: "", order: "" };
  }

  // The reader goes on at the top of the new page, and the keyboard at the same button above the table.
  turn(pages, button) {
    const start = this.start + pages * this.pageSize;
    if (start < 0 || start >= this.matching.length) return;
    this.navigation.step(this.section.id, () => {
      this.show({ ...this.view, page: start / this.pageSize + 1 });
      this.find(button).focus({ preventScroll: true });
      this.find(".pager").scrollIntoView({ block: "nearest" });
    });
  }

  // An address may have been edited, or be that of another page. What this table does not offer is dropped.
  offered(view) {
    const among = (selector, value) => (this.findAll(selector).some((each) => each.value === value) ? value : "");
    const sorts = this.headings.includes(view.sort) && Object.hasOwn(DIRECTIONS, view.order);
    return {
      ...view,
      namespace: among(".namespace option", view.namespace),
      tag: among(".tag", view.tag),
      rows: view.rows === this.defaultSize ? "" : among(".size option", view.rows),
      sort: sorts ? view.sort : "",
      order: sorts ? view.order : "",
    };
  }

  show(asked) {
    const [before, view] = [this.view, this.offered(asked)];
    const differs = (names) => names.some((name) => view[name] !== before?.[name]);
    if (!differs(CHOICES)) return;
    this.view = view;
    if (differs(["sort", "order"])) {
      const column = this.headings.indexOf(view.sort);
      this.ordered = view.sort ? sorted(this.rows, this.parts, column, DIRECTIONS[view.order]) : this.rows;
    }
    if (differs(SELECTING)) {
      const kept = filtered(this.ordered, this.parts, view);
      this.matching = tagged(kept, this.parts, view.tag);
      this.counts = tagCounts(kept, this.parts);
    }
    this.pageSize = Number(view.rows || this.defaultSize);
    const page = Math.max(1, Math.min(parseInt(view.page) || 1, Math.ceil(this.matching.length / this.pageSize)));
    view.page = page > 1 ? String(page) : "";
    this.start = (page - 1) * this.pageSize;
    this.toggled = new Set(view.toggled.match(/\d+/g)?.map(Number));
    this.showControls();
    this.showRows();
  }

  showControls() {
    const { filter, inside, namespace, tag, only, sort, order } = this.view;
    const set = (selector, properties) => Object.assign(this.find(selector) ?? {}, properties);
    // Setting the same text again would disturb the caret, and an input method.
    if (this.find(".filter").value !== filter) set(".filter", { value: filter });
    set(".search-inside", { checked: Boolean(inside) });
    set(".namespace", { value: namespace });
    set(".size", { value: this.pageSize });
    set(".only", { hidden: !only, textContent: `Only ${only}` });
    for (const button of this.tagButtons) {
      button.setAttribute("aria-pressed", button.value === tag);
      button.querySelector("small").textContent = thousands(this.counts.get(button.value) ?? 0);
    }
    for (const header of this.headers) {
      header.setAttribute("aria-sort", header.textContent === sort ? order : "none");
    }
  }

  showRows() {
    const shown = this.matching.slice(this.start, this.start + this.pageSize);
    this.body.replaceChildren();
    for (const row of shown) this.appendRow(row);
    this.section.classList.toggle("one-page", this.matching.length <= Math.min(this.pageSize, this.defaultSize));
    this.section.classList.toggle("one-row", this.rows.length === 1 && shown.length === 1);
    // A button that is `disabled` would drop the keyboard's focus on the last page.
    const isLast = this.start + shown.length === this.matching.length;
    for (const button of this.findAll(".previous")) button.setAttribute("aria-disabled", this.start === 0);
    for (const button of this.findAll(".next")) button.setAttribute("aria-disabled", isLast);
    this.find("[role=status]").textContent = shown.length ? this.position(shown.length) : this.noMatch();
  }

  position(count) {
    const [first, last, matching, all] = [this.start + 1, this.start + count, this.matching.length, this.rows.length]
      .map(thousands);
    return `Rows ${first} to ${last} of ${matching}` + (matching === all ? "" : `, filtered from ${all}`);
  }

  noMatch() {
    const { length } = tagged(filtered(this.rows, this.parts, { ...this.view, inside: "yes" }), this.parts, this.view.tag);
    const hint = length ? ` Searching inside rows too would find ${thousands(length)}.` : "";
    return `No row of ${thousands(this.rows.length)} matches.${hint}`;
  }

  appendRow(row) {
    const drawn = ([column, number]) => drawCell(this.parts[number], this.headings[column]);
    const line = listed("tr", "row", row.cells.entries(), drawn);
    this.body.append(line);
    if (row.details.length) this.letOpen(row, line);
  }

  letOpen(row, line) {
    const opener = element("button", "opener", ...line.firstChild.childNodes);
    const inside = element("tr", "inside");
    const show = () => {
      const isOpen = this.startsOpen !== this.toggled.has(row.id);
      opener.setAttribute("aria-expanded", isOpen);
      if (!isOpen) return inside.remove();
      const cell = element("td", "", drawDetails(row.details.map((number) => this.parts[number])));
      cell.colSpan = row.cells.length;
      inside.replaceChildren(cell);
      line.after(inside);
    };
    line.firstChild.append(opener);
    line.toggleRow = () => {
      if (!this.toggled.delete(row.id)) this.toggled.add(row.id);
      this.view.toggled = [...this.toggled].join("-");
      show();
    };
    line.onclick = ({ target, detail: clicks }) => {
      // A click that follows a link, or that ends the selecting of a name, is not meant for the row.
      const selection = getSelection();
      if (target.closest("a") || (clicks && !selection.isCollapsed && line.contains(selection.anchorNode))) return;
      line.toggleRow();
      this.navigation.amend(this.section.id);
    };
    show();
  }
}
