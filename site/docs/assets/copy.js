// Makes the theme's Copy buttons copy what can be run.
"use strict";

{
  /** A block that shows a session gives its commands, without prompts and output. */
  const COMMANDS = { console: /^\$ ((?:.*\\\n)*.*)/gm, pycon: /^>>> (.*(?:\n\.\.\. .*)*)/gm };
  for (const [language, pattern] of Object.entries(COMMANDS)) {
    for (const block of document.querySelectorAll(`.language-${language}`)) {
      const commands = [...block.querySelector("code").textContent.matchAll(pattern)].map(([, command]) => command);
      block.dataset.copy = commands.join("\n").replaceAll("\n... ", "\n");
    }
  }

  // The theme copies from an element at the end of the page, which a modal dialog puts out of reach.
  addEventListener("click", (event) => {
    const snippet = event.target.closest("dialog [data-clipboard-target]")?.closest("pre");
    if (!snippet) return;
    event.stopPropagation();
    getSelection().selectAllChildren(snippet.querySelector("code"));
    if (!document.execCommand("copy")) return;
    getSelection().removeAllRanges();
    const status = snippet.nextElementSibling;
    status.textContent = "Copied to clipboard";
    setTimeout(() => status.replaceChildren(), 2000);
  }, { capture: true });
}
