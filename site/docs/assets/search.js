// Puts the format that a name means above the search results. The theme ranks pages by their words, and
// the pages of look-alikes mention each other's names more often than their own.
"use strict";

{
  const root = new URL("..", document.currentScript.src);
  const [meanings, formats] = [new Map(NAMES.meanings), new Map(NAMES.formats)];
  const input = document.querySelector(".md-search__input");
  const list = Object.assign(document.createElement("ol"), { className: "md-search-result__list by-name" });

  /** The words of a query, each without a prefix such as `torch.`, `c10::` or `dtype=`. */
  const wordsOf = (query) => query
    .toLowerCase()
    .replaceAll("-", "_")
    .replace(/["'`]/g, "")
    .split(/[\s()<>,;]+/)
    .map((word) => word.split(/[.:=]/).filter(Boolean).at(-1))
    .filter(Boolean);

  /** Several words mean the formats that all of them can mean, as in "FP8 E5M2". */
  const candidatesOf = (words) => {
    const whole = meanings.get(words.join("_"));
    if (whole) return whole;
    const each = words.filter((word) => !NAMES.libraries.includes(word)).map((word) => meanings.get(word) ?? []);
    return (each[0] ?? []).filter((name) => each.every((names) => names.includes(name)));
  };

  const result = (page, title, text) => {
    const item = document.createElement("li");
    item.className = "md-search-result__item";
    item.innerHTML = `<a class="md-search-result__link" tabindex="-1"><article class="md-search-result__article md-typeset">
      <div class="md-search-result__icon md-icon"></div><h1></h1><p></p></article></a>`;
    item.querySelector("a").href = new URL(page, root);
    item.querySelector("h1").textContent = title;
    item.querySelector("p").textContent = text;
    return item;
  };

  const resultsFor = (words) => {
    if (new RegExp(`^${NAMES.draft}$`).test(words.join("_"))) {
      return [result("p3109.html", "IEEE P3109 (draft)", "This is the name of a format in the draft.")];
    }
    const found = candidatesOf(words).map((name) => {
      const { page, title, max } = formats.get(name);
      return result(page, name, `${title && `${title}. `}Its largest value is ${max}.`);
    });
    if (found.length < 2) return found;
    const ambiguous = [words.join("_"), ...words].find((word) => meanings.has(word));
    const title = `${input.value.trim()} can mean ${found.length} formats`;
    return [result(`names.html#name-${encodeURIComponent(ambiguous)}`, title, "See them side by side."), ...found];
  };

  const show = () => list.replaceChildren(...resultsFor(wordsOf(input.value)));

  document.querySelector(".md-search-result__meta").after(list);
  for (const type of ["input", "focus"]) input.addEventListener(type, show);
  input.form.addEventListener("reset", () => list.replaceChildren());
  input.addEventListener("keydown", (event) => {
    const first = list.querySelector("a");
    if (event.key !== "Enter" || !first) return;
    event.preventDefault();
    event.stopPropagation();
    first.click();
  });
  show();
}
