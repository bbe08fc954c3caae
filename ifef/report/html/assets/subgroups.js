// The panel that a click on a subgroup opens, and the explorer. Neither computes a statistic.

if (document.querySelector("[data-opens]")) {
  const title = make("h2", { id: "panel-title" });
  const body = make("div");
  const close = button("Close", () => dialog.close());
  const dialog = make("dialog", {}, make("div", {}, make("div", { className: "title" }, title, close), body));
  dialog.setAttribute("aria-labelledby", title.id);
  document.body.append(dialog);

  addEventListener("click", ({ target }) => {
    if (target === dialog) dialog.close();
    const opener = target.closest?.("[data-opens]");
    if (!opener) return;
    const panel = document.getElementById(opener.dataset.opens);
    title.textContent = panel.dataset.title;
    body.replaceChildren(panel.content.cloneNode(true));
    for (const gallery of all("[data-rows]", body)) {
      for (const row of gallery.dataset.rows.split(" ")) {
        gallery.appendChild(document.getElementById(`row-${row}`).cloneNode(true)).removeAttribute("id");
      }
    }
    dialog.showModal();
    dialog.scrollTop = 0;
  });
}

for (const explorer of all("#explorer")) {
  const FIRST_RATE = 3;
  const rows = all("tbody tr", explorer);
  const headings = all("thead th", explorer).map((heading) => heading.textContent);
  const nameOf = (row) => row.cells[0].textContent;
  const kindOf = (row) => row.cells[1].textContent;

  const search = make("input", { type: "search", oninput: filter });
  const kinds = [...new Set(rows.slice(1).map(kindOf))];
  const kind = make("select", { onchange: filter }, new Option("any", ""), ...kinds.map((k) => new Option(k)));
  const shown = make("output");
  const board = make("div", { className: "scroll", tabIndex: 0, role: "group", ariaLabel: "Pinned subgroups" });
  const pinned = new Set(rows.slice(0, 2));

  function filter() {
    const words = search.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const name = nameOf(row).toLowerCase();
      row.hidden = !words.every((word) => name.includes(word)) || !["", kindOf(row)].includes(kind.value);
    }
    shown.textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
  }

  function meter(cell) {
    const rate = cell.dataset.rate;
    if (!rate) return make("td", {}, cell.textContent);
    const [low, value, high] = rate.split(" ").map((number) => 100 * number);
    const span = make("i", { style: `left: ${low}%; right: ${100 - high}%` });
    const dot = make("b", { style: `left: ${value}%` });
    return make("td", {}, ...cell.cloneNode(true).childNodes, make("span", { className: "meter" }, span, dot));
  }

  function drawPinned() {
    const names = [headings[0], ...headings.slice(FIRST_RATE)];
    const head = make("tr", {}, ...names.map((name) => make("th", { scope: "col" }, name)));
    const lines = [...pinned].map((row, index) => {
      const size = make("small", {}, `n = ${row.cells[2].textContent}`);
      const name = make("th", { scope: "row", className: "text" }, nameOf(row), " ", size);
      const meters = [...row.cells].slice(FIRST_RATE).map(meter);
      return make("tr", { className: `series-${index % 6}` }, name, ...meters);
    });
    const table = make("table", {}, make("thead", {}, head), make("tbody", {}, ...lines));
    board.replaceChildren(lines.length ? table : make("p", { className: "help" }, "Tick a row above to pin it."));
  }

  for (const row of rows) {
    const pin = make("input", { type: "checkbox", className: "pin", checked: pinned.has(row) });
    pin.ariaLabel = `Pin ${nameOf(row)}`;
    pin.onchange = () => {
      pinned[pin.checked ? "add" : "delete"](row);
      drawPinned();
    };
    row.cells[0].prepend(pin);
  }
  const labelled = (text, control) => make("label", {}, `${text} `, control);
  explorer.prepend(make("div", { className: "controls" }, labelled("Name", search), labelled("Kind", kind), shown));
  // Below the table, so that pinning a row does not move it from under the pointer.
  explorer.append(make("div", { className: "pinned" }, make("h3", {}, "Pinned, from 0 to 100%"), board));
  filter();
  drawPinned();
}
