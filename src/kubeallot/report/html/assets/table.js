// One section's table. Only the rows of the current page are in the document.

const SORT_ORDERS = { none: "ascending", ascending: "descending", descending: "none" };

class Table {
  constructor(section, rows, parts) {
    const open = "startsOpen" in section.dataset;
    this.section = section;
    this.parts = parts;
    this.rows = rows.map(([cells, details, tags]) => ({ cells, details, tags, open }));
    this.ordered = this.rows;
    this.matching = this.rows;
    this.tag = "";
    this.start = 0;

    this.search = section.querySelector("input");
    this.size = section.querySelector("select");
    this.body = section.querySelector("tbody");
    this.previous = section.querySelector(".previous");
    this.next = section.querySelector(".next");
    this.headers = [...section.querySelectorAll("th")];
    this.tagButtons = [...section.querySelectorAll(".tag")];

    section.classList.toggle("one-page", rows.length <= this.pageSize);
    this.listen();
    this.showFrom(0);
  }

  get pageSize() {
    return Number(this.size.value);
  }

  listen() {
    this.search.oninput = () => this.filter();
    this.size.onchange = () => this.showFrom(this.start - (this.start % this.pageSize));
    this.previous.onclick = () => this.turn(-1);
    this.next.onclick = () => this.turn(1);
    for (const [column, header] of this.headers.entries()) header.onclick = () => this.sortBy(column);
    for (const button of this.tagButtons) {
      button.onclick = () => this.narrow(this.search.value, button.value === this.tag ? "" : button.value);
    }
  }

  narrow(query, tag) {
    this.search.value = query;
    this.tag = tag;
    for (const button of this.tagButtons) button.setAttribute("aria-pressed", button.value === tag);
    this.filter();
  }

  filter() {
    this.matching = filtered(this.ordered, this.parts, this.search.value, this.tag);
    this.showFrom(0);
  }

  sortBy(column) {
    const order = SORT_ORDERS[this.headers[column].getAttribute("aria-sort") ?? "none"];
    for (const header of this.headers) header.removeAttribute("aria-sort");
    this.headers[column].setAttribute("aria-sort", order);
    const direction = order === "ascending" ? 1 : -1;
    this.ordered = order === "none" ? this.rows : sorted(this.rows, this.parts, column, direction);
    this.filter();
  }

  turn(pages) {
    const start = this.start + pages * this.pageSize;
    if (start >= 0 && start < this.matching.length) this.showFrom(start);
  }

  showFrom(start) {
    const shown = this.matching.slice(start, start + this.pageSize);
    this.start = start;
    this.body.replaceChildren();
    for (const row of shown) this.appendRow(row);
    // Not `disabled`, which would drop the keyboard's focus on the last page.
    this.previous.setAttribute("aria-disabled", start === 0);
    this.next.setAttribute("aria-disabled", start + shown.length === this.matching.length);
    this.section.querySelector("[role=status]").textContent = this.position(shown.length);
  }

  position(count) {
    const [first, last, matching, all] = [this.start + 1, this.start + count, this.matching.length, this.rows.length]
      .map((number) => number.toLocaleString("en"));
    if (!count) return `No row of ${all} matches.`;
    return `${first} to ${last} of ${matching}` + (matching === all ? "" : `, filtered from ${all}`);
  }

  appendRow(row) {
    const line = listed("tr", "row", row.cells.entries(), ([column, number]) => {
      const cell = element("td", "", draw(this.parts[number]));
      cell.dataset.label = this.headers[column].textContent;
      return cell;
    });
    this.body.append(line);
    if (row.details.length) this.letOpen(row, line);
  }

  letOpen(row, line) {
    const opener = element("button", "opener", ...line.firstChild.childNodes);
    const inside = element("tr", "inside");
    const show = () => {
      opener.setAttribute("aria-expanded", row.open);
      if (!row.open) return inside.remove();
      const cell = element("td", "", drawDetails(row.details.map((number) => this.parts[number])));
      cell.colSpan = row.cells.length;
      inside.replaceChildren(cell);
      line.after(inside);
    };
    line.firstChild.append(opener);
    line.onclick = ({ target, detail: clicks }) => {
      // A click that follows a link, or that ends the selecting of a name, is not meant for the row.
      const selection = getSelection();
      if (target.closest("a") || (clicks && !selection.isCollapsed && line.contains(selection.anchorNode))) return;
      row.open = !row.open;
      show();
    };
    show();
  }
}
