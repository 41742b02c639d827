// A click on a heading sorts its table. Empty cells go last, whichever the direction.
for (const button of document.querySelectorAll("table.sortable th button")) {
  button.addEventListener("click", () => {
    const heading = button.closest("th");
    const body = heading.closest("table").tBodies[0];
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.ariaSort = sign > 0 ? "ascending" : "descending";

    const key = (row) => {
      const cell = row.cells[heading.cellIndex];
      const value = cell.dataset.value;
      return value === undefined ? cell.textContent.trim() : parseFloat(value.replace("inf", "Infinity"));
    };
    const isEmpty = (value) => value === "" || Number.isNaN(value);
    const order = (a, b) =>
      isEmpty(a) - isEmpty(b) ||
      sign * (typeof a === "string" ? a.localeCompare(b, undefined, { numeric: true }) : a - b);
    body.append(...[...body.rows].sort((a, b) => order(key(a), key(b))));
  });
}
