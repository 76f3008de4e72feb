// Unpacks the rows, and brings the tables and the links to them to life.

async function unpacked(base64) {
  const letters = atob(base64);
  const bytes = new Uint8Array(letters.length);
  for (let index = 0; index < letters.length; index++) bytes[index] = letters.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function followLinks(tables) {
  document.addEventListener("click", ({ target }) => {
    const link = target.closest("a[data-match]");
    if (!link) return;
    const { match, tag } = link.dataset;
    tables.get(link.hash.slice(1))?.narrow(match && `"${match}"`, tag);
  });
}

const waiting = document.getElementById("waiting");
waiting.textContent = "Unpacking the tables...";
try {
  const { parts, rows } = await unpacked(document.getElementById("rows").textContent);
  const tables = Object.keys(rows).map((id) => [id, new Table(document.getElementById(id), rows[id], parts)]);
  followLinks(new Map(tables));
  waiting.remove();
  document.body.classList.add("ready");
  // The browser looked for the address's section while that was still hidden.
  document.querySelector(":target")?.scrollIntoView();
} catch (error) {
  waiting.textContent = `The tables cannot be shown: ${error}`;
  throw error;
}
