// Tables: sorting, the sign that one goes on sideways, and the explorer's filter and pins.

function firstNumber(cell) {
  const match = cell.textContent.replaceAll(",", "").replace("−", "-").match(/^[\s<≥]*([-+]?\d*\.?\d+(e[-+]?\d+)?)/);
  return match ? Number(match[1]) : null;
}

function sortBy(table, heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of all("[aria-sort]", table)) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const asText = heading.classList.contains("text");
  const collator = new Intl.Collator("en", { numeric: true });
  const keyed = [...table.tBodies[0].rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    return [asText ? cell.textContent : firstNumber(cell), row];
  });
  // What is undefined goes last, whichever way the rest runs.
  keyed.sort(([a], [b]) => {
    if (a === null || b === null) return (a === null) - (b === null);
    return sign * (asText ? collator.compare(a, b) : a - b);
  });
  table.tBodies[0].append(...keyed.map(([, row]) => row));
  table.parentElement.scrollTop = 0;
}

for (const table of all("table[data-sortable]")) {
  for (const heading of all("thead th", table)) {
    const sorter = button("", () => sortBy(table, heading));
    sorter.append(...heading.childNodes);
    heading.append(sorter);
  }
}

// With its labels in place, the style sheet can stack a table's rows on a phone.
for (const table of all("table[data-stacked]")) {
  const labels = all("thead th", table).map((heading) => heading.textContent);
  for (const cell of all("tbody td", table)) cell.dataset.label = labels[cell.cellIndex];
  table.classList.add("stacked");
}

function markOverflow(scroller) {
  const sign = make("p", { className: "more", hidden: true, ariaHidden: true }, "Scroll sideways for more →");
  scroller.before(sign);
  const update = () => {
    sign.hidden = scroller.scrollWidth <= scroller.clientWidth + 1;
    scroller.classList.toggle("goes-on", scroller.scrollLeft + scroller.clientWidth < scroller.scrollWidth - 1);
  };
  scroller.addEventListener("scroll", update);
  // In the next frame, as showing the sign resizes what holds the table.
  new ResizeObserver(() => requestAnimationFrame(update)).observe(scroller);
}
all(".scroll").forEach(markOverflow);

for (const explorer of all("#explorer")) {
  const FIRST_RATE = 3;
  const PINS = `ifef-pins ${location.pathname} ${document.title}`;
  const rows = all("tbody tr", explorer);
  const headings = all("thead th", explorer).map((heading) => heading.textContent);
  const nameOf = (row) => row.cells[0].textContent;
  const kindOf = (row) => row.cells[1].textContent;
  const keyOf = (row) => `${kindOf(row)} ${row.dataset.terms} ${nameOf(row)}`;

  const search = make("input", { type: "search", placeholder: explorer.dataset.example, oninput: filter });
  const kinds = [...new Set(rows.slice(1).map(kindOf))];
  const kind = make("select", { onchange: filter }, new Option("any", ""), ...kinds.map((k) => new Option(k)));
  const shown = make("output");
  const printed = make("p", { className: "printed" });
  const board = make("div", { className: "scroll", tabIndex: 0, role: "group", ariaLabel: "Pinned subgroups" });
  const stored = kept("sessionStorage", PINS)?.map((key) => rows.find((row) => keyOf(row) === key));
  const pinned = new Set(stored?.filter(Boolean) ?? rows.filter((row) => !row.classList.contains("few")).slice(0, 2));

  // A word matches whole words, so "male" is not "female". Until it is one, it matches their starts.
  function filter() {
    const tidy = (text) => text.toLowerCase().replace(/\s*=\s*/g, "=");
    const names = rows.map((row) => tidy(`${nameOf(row)} ${row.dataset.terms}`));
    const tests = tidy(search.value).split(/[\s,]+/).filter(Boolean).map((word) => {
      const start = `(?<![\\p{L}\\p{N}])${word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}`;
      const whole = new RegExp(`${start}(?![\\p{L}\\p{N}])`, "u");
      return names.some((name) => whole.test(name)) ? whole : new RegExp(start, "u");
    });
    rows.forEach((row, at) => {
      row.hidden = !tests.every((test) => test.test(names[at])) || !["", kindOf(row)].includes(kind.value);
    });
    shown.textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
    const terms = [search.value.trim() && `“${search.value.trim()}”`, kind.value && `kind ${kind.value}`].filter(Boolean);
    printed.textContent = terms.length ? `Filtered by ${terms.join(" and ")}: ${shown.textContent} rows.` : "";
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
      const name = make("th", { scope: "row", className: "text" }, ...row.cells[0].lastChild.cloneNode(true).childNodes, " ", size);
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
      kept("sessionStorage", PINS, [...pinned].map(keyOf));
      drawPinned();
    };
    row.cells[0].prepend(pin);
  }
  explorer.prepend(make("div", { className: "controls" }, labelled("Name", search), labelled("Kind", kind), shown), printed);
  // Below the table, so that pinning a row does not move it from under the pointer.
  explorer.append(make("div", { className: "pinned" }, make("h3", {}, "Pinned, from 0 to 100%"), board));
  markOverflow(board);
  filter();
  drawPinned();
}
