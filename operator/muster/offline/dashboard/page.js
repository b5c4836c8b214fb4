// Keeps the page in step with `muster dashboard`, which draws it and escapes every name and message.

const POLL_MS = 1000;
const PATIENCE_MS = 15000;

const main = document.querySelector("main");
const trouble = document.getElementById("trouble");
let version = "";

// Changes only what differs, so that a selection or a tooltip survives, and a large map is not laid out anew.
function patchChildren(shown, wanted) {
  const olds = [...shown.childNodes];
  const news = [...wanted.childNodes];
  news.forEach((node, index) => {
    const old = olds[index];
    if (!old) shown.append(node);
    else if (old.isEqualNode(node)) return;
    else if (old.cloneNode().isEqualNode(node.cloneNode())) patchChildren(old, node);
    else old.replaceWith(node);
  });
  olds.slice(news.length).forEach((old) => old.remove());
}

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function warn(cause) {
  setText(trouble, cause ? `Out of date: ${cause}. The page recovers by itself.` : "");
  trouble.hidden = !cause;
  main.classList.toggle("stale", Boolean(cause));
}

async function refresh() {
  const response = await fetch(`state?have=${version}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) return warn(`muster dashboard answered ${response.status}; see its terminal`);
  const state = await response.json();
  if (state.content !== null) {
    const template = document.createElement("template");
    template.innerHTML = state.content;
    patchChildren(main, template.content);
    version = state.version;
  }
  setText(document.getElementById("server"), state.server);
  warn(state.trouble);
}

for (;;) {
  if (!document.hidden) await refresh().catch(() => warn("muster dashboard does not answer; start it again"));
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
}
