// Commands, with buttons that copy them.

const COPIED_MS = 2000;

// Where the browser withholds the clipboard, as in some previews of attachments, the text is selected instead.
async function copy(text, shown) {
  try {
    await navigator.clipboard.writeText(text);
    return "Copied";
  } catch {
    getSelection().selectAllChildren(shown);
    return "Selected";
  }
}

function copyButton(label, text, shown) {
  const button = element("button", "copy", label);
  button.type = "button";
  button.setAttribute("aria-live", "polite");
  button.onclick = async () => {
    button.textContent = await copy(text, shown);
    setTimeout(() => (button.textContent = label), COPIED_MS);
  };
  return button;
}

function drawCommands(commands) {
  const list = listed("div", "commands", commands, (command) => {
    const shown = element("pre", "", command);
    return element("div", "command", shown, copyButton("Copy", command, shown));
  });
  if (commands.length > 1) list.append(copyButton("Copy all", commands.join("\n"), list));
  return list;
}
