// The address holds what the reader has chosen, so that Back, a reload and a copied address show the same view.
// It looks like #pods&pods.namespace=shop&pods.page=2: first the section, then each table's choices.

// Every choice is a string, and the empty string is its default.
const CHOICES = ["filter", "inside", "namespace", "tag", "only", "sort", "order", "page", "rows", "toggled"];
const SCROLL_PAUSE_MS = 150;

function viewOf(choices) {
  return Object.fromEntries(CHOICES.map((name) => [name, choices[name] ?? ""]));
}

function parseAddress(hash) {
  const [section, ...rest] = hash.slice(1).split("&");
  const fields = new URLSearchParams(rest.join("&"));
  const view = (id) => viewOf(Object.fromEntries(CHOICES.map((name) => [name, fields.get(`${id}.${name}`)])));
  return { section, view };
}

function addressOf(section, views) {
  const fields = new URLSearchParams();
  for (const [id, view] of views) {
    for (const name of CHOICES) if (view[name]) fields.set(`${id}.${name}`, view[name]);
  }
  return `#${[section, fields.toString()].filter(Boolean).join("&")}`;
}

// Keeps the tables and the browser's history in step.
class Navigation {
  tables = new Map();
  // What made the newest entry of the history. The letters of one filter share an entry.
  lastCause = null;

  start() {
    // The browser would restore the position before the tables have their rows.
    history.scrollRestoration = "manual";
    addEventListener("popstate", () => this.restore());
    addEventListener("scroll", () => {
      clearTimeout(this.scrolling);
      this.scrolling = setTimeout(() => this.savePosition(), SCROLL_PAUSE_MS);
    });
    document.addEventListener("click", (event) => this.follow(event));
    this.restore();
  }

  restore() {
    const { section, view } = parseAddress(location.hash);
    this.lastCause = null;
    for (const [id, table] of this.tables) table.show(view(id));
    if (history.state) scrollTo(0, history.state.top);
    else document.getElementById(section)?.scrollIntoView();
  }

  savePosition() {
    history.replaceState({ top: scrollY }, "");
  }

  address(section) {
    return addressOf(section, [...this.tables].map(([id, table]) => [id, table.view]));
  }

  // Runs a change of view as a step that Back undoes. Changes with the same cause in a row are one step.
  step(section, change, cause = null) {
    const continues = cause !== null && cause === this.lastCause;
    if (!continues) this.savePosition();
    change();
    const address = this.address(section);
    const method = continues || address === location.hash ? "replaceState" : "pushState";
    history[method]({ top: scrollY }, "", address);
    this.lastCause = cause;
  }

  // Puts a change in the address without a step of its own.
  amend(section) {
    history.replaceState({ top: scrollY }, "", this.address(section));
  }

  // A link's address has only its own table's choices. Following it keeps those of the other tables.
  follow(event) {
    const link = event.target.closest("a[href^='#']");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    const { section, view } = parseAddress(link.hash);
    const target = document.getElementById(section);
    if (!target) return;
    event.preventDefault();
    this.step(section, () => {
      if (!link.closest("nav")) this.tables.get(section)?.narrow(view(section));
      target.focus({ preventScroll: true });
      target.scrollIntoView();
    });
  }
}
