// Keeps every value of a table whole. The edge of a scrolling frame would cut 10240 to 1024, so a table that
// is too wide becomes a card for each row. Only the matrix, which holds words, scrolls sideways.
"use strict";

{
  const article = document.querySelector(".md-content__inner");
  const isTooWide = (frame) => frame.scrollWidth > frame.clientWidth + 1;

  const labelCells = (table) => {
    const headings = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
    for (const { cells } of table.tBodies[0].rows) {
      if ([...cells].some((cell) => cell.colSpan > 1)) continue;
      // From the right, as a cell of an earlier row may span the first columns.
      for (const cell of cells) cell.dataset.label = headings.at(cell.cellIndex - cells.length);
    }
  };

  /** Sticky positioning cannot reach out of a frame that scrolls, so there the head is moved by hand. */
  const followWithHeads = () => {
    const headerEnd = document.querySelector(".md-header").getBoundingClientRect().bottom;
    for (const table of article.querySelectorAll(".matrix table")) {
      const { top, height } = table.getBoundingClientRect();
      const shift = Math.max(0, Math.min(headerEnd - top, height - table.tHead.offsetHeight));
      table.tHead.style.translate = table.closest("[data-fit=scrolls]") ? `0 ${shift}px` : "";
    }
  };

  const fitTables = () => {
    const frames = [...article.querySelectorAll(".scroll, .md-typeset__scrollwrap")];
    const position = scrollY;
    for (const frame of frames) delete frame.dataset.fit;
    const tooWide = new Set(frames.filter(isTooWide));
    for (const frame of frames) {
      if (!tooWide.has(frame)) frame.dataset.fit = "fits";
      else frame.dataset.fit = frame.matches(".matrix") ? "scrolls" : "cards";
      if (frame.dataset.fit === "cards") labelCells(frame.querySelector("table"));
    }
    // The page was shorter while it was measured.
    if (scrollY !== position) scrollTo(scrollX, position);
    followWithHeads();
  };

  document$.subscribe(fitTables);
  new MutationObserver(fitTables).observe(article, { childList: true, subtree: true });
  new ResizeObserver(() => requestAnimationFrame(fitTables)).observe(article);
  addEventListener("scroll", followWithHeads, { passive: true });
}
