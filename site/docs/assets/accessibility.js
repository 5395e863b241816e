// Names and keyboard access that the theme leaves out, and shortcuts that it should.
"use strict";

document$.subscribe(() => {
  document.querySelector(".md-search").setAttribute("aria-label", "Search");
  for (const scroller of document.querySelectorAll(".md-typeset__scrollwrap, pre > code")) scroller.tabIndex = 0;
  // With these, the theme leaves the page on a stray n, p, comma or point.
  for (const link of document.querySelectorAll("link[rel=prev], link[rel=next]")) link.remove();
});
