// What every page does: the theme switch, copying and printing. No script computes a statistic.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function make(name, properties = {}, ...children) {
  const element = Object.assign(document.createElement(name), properties);
  element.append(...children);
  return element;
}

const button = (text, onclick) => make("button", { type: "button", onclick }, text);
const labelled = (...content) => make("label", {}, ...content);

// Reads a setting, or writes it. A sandboxed viewer has no storage, and then nothing is kept.
function kept(storage, key, value) {
  try {
    if (value !== undefined) window[storage].setItem(key, JSON.stringify(value));
    return JSON.parse(window[storage].getItem(key));
  } catch {
    return null;
  }
}

{
  const theme = document.getElementById("theme");
  const root = document.documentElement.dataset;
  const chosen = kept("localStorage", "ifef-theme");
  if (chosen) root.theme = chosen;
  theme.hidden = false;
  theme.onclick = () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.theme = (root.theme ?? system) === "dark" ? "light" : "dark";
    kept("localStorage", "ifef-theme", root.theme);
  };
}

for (const command of all(".command")) {
  const code = command.querySelector("code");
  const copy = button("Copy", async () => {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(code.textContent);
      copy.textContent = "Copied";
    } catch {
      copy.textContent = "Selected"; // The browser keeps its clipboard from this page.
    }
  });
  command.append(copy);
}

addEventListener("beforeprint", () => {
  const closed = all("details:not([open], [data-unprinted])");
  for (const each of closed) each.open = true;
  addEventListener("afterprint", () => closed.forEach((each) => (each.open = false)), { once: true });
});

// A link to a folded part opens it.
addEventListener("click", ({ target }) => {
  const part = document.getElementById(target.closest("a")?.hash.slice(1));
  if (part instanceof HTMLDetailsElement) part.open = true;
});
