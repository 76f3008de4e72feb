// Unpacks the rows, and starts the tables.

async function unpacked(base64) {
  const letters = atob(base64);
  const bytes = new Uint8Array(letters.length);
  for (let index = 0; index < letters.length; index++) bytes[index] = letters.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

for (const shown of document.querySelectorAll("#summary .command pre")) {
  shown.after(copyButton("Copy", shown.textContent, shown));
}

const waiting = document.getElementById("waiting");
waiting.textContent = "Unpacking the tables...";
try {
  const { parts, rows } = await unpacked(document.getElementById("rows").textContent);
  const navigation = new Navigation();
  for (const id of Object.keys(rows)) {
    navigation.tables.set(id, new Table(document.getElementById(id), rows[id], parts, navigation));
  }
  waiting.remove();
  document.body.classList.add("ready");
  navigation.start();
} catch (error) {
  waiting.textContent = `The tables cannot be shown: ${error}`;
  document.querySelector("main").prepend(waiting);
  throw error;
}
