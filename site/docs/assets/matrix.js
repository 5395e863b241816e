// Opens a cell's details where the browser does not know `commandfor`, and when a link leads to the cell.
"use strict";

{
  const open = (cell) => cell?.querySelector(":scope > dialog:not([open])")?.showModal();
  const openLinkedCell = () => open(document.querySelector(".matrix td:target"));

  addEventListener("click", ({ target }) => {
    if (target.matches("dialog")) target.close();
    else if (!("command" in HTMLButtonElement.prototype)) open(target.closest("[commandfor]")?.parentElement);
  });
  // A browser takes a cell under the head or the pinned column to be in view.
  addEventListener("focusin", ({ target }) => {
    if (target.matches(".matrix td > :focus-visible")) target.parentElement.scrollIntoView({ block: "nearest" });
  });
  addEventListener("hashchange", openLinkedCell);
  addEventListener("load", openLinkedCell);
}
