// Puts the format that a name means above the search results. The theme ranks pages by their words, and
// the pages of look-alikes mention each other's names more often than their own.
"use strict";

{
  const root = new URL("..", document.currentScript.src);
  const [meanings, formats] = [new Map(NAMES.meanings), new Map(NAMES.formats)];
  const input = document.querySelector(".md-search__input");
  const list = Object.assign(document.createElement("ol"), { className: "md-search-result__list by-name" });

  const FILLERS = new Set([...NAMES.libraries, "format", "precision", "type", "dtype", "class"]);
  const squashed = (name) => name.replaceAll("_", "");

  /** The words of a query, each without a prefix such as `torch.`, `c10::` or `dtype=`. */
  const wordsOf = (query) => query
    .toLowerCase()
    .replaceAll("-", "_")
    .replace(/["'`]/g, "")
    .split(/[\s()<>,;]+/)
    .map((word) => word.split(/[.:=]/).filter(Boolean).at(-1))
    .filter(Boolean);

  /** Without separators, F8_E4M3 and f8E4M3 are one name, which then means both formats. */
  const meaningsOf = (name) => meanings.get(name)
    ?? [...new Set([...meanings].filter(([known]) => squashed(known) === squashed(name)).flatMap(([, names]) => names))];

  /** Also for spellings that the catalog lacks: `kHalf`, `half_t`, or the end of `CUDA_R_8F_E4M3`. */
  const meaningsOfWord = (word) => {
    const bare = word.replace(/^k|_t$/g, "");
    const [, fields = bare] = /[_\d](u?e\dm\d\w*)$/.exec(bare) ?? [];
    return [word, bare, fields].map(meaningsOf).find((names) => names.length) ?? [];
  };

  /** Several words mean what all of them can mean, as in "FP8 E5M2", or else are one name, as in "MX FP4". */
  const candidatesOf = (words) => {
    const telling = words.filter((word) => !FILLERS.has(word));
    const [first = [], ...others] = telling.map(meaningsOfWord);
    const shared = first.filter((name) => others.every((names) => names.includes(name)));
    const joined = meaningsOf(words.join("_"));
    const namesLibrary = telling.length < words.length && joined.length;
    return shared.length && !namesLibrary ? shared : joined;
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
    const candidates = candidatesOf(words);
    const found = candidates.map((name) => {
      const { page, title, max } = formats.get(name);
      return result(page, name, `${title && `${title}. `}Its largest value is ${max}.`);
    });
    if (found.length < 2) return found;
    const meansAll = (known) => candidates.every((name) => meanings.get(known)?.includes(name));
    const ambiguous = [words.join("_"), ...meanings.keys()].find(meansAll);
    const title = `${input.value.trim()} can mean ${found.length} formats`;
    return [result(`names.html#name-${ambiguous}`, title, "See them side by side."), ...found];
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
