// Keeps the page in step with the converter's state.
"use strict";

function navigate(changes, { asNewEntry = false } = {}) {
  changeState(changes, asNewEntry);
  render();
}

function unknownFormat(name) {
  const part = normalName(name).replace(/^fp?(?=\d)/, "float").replace(/^(float\d)e/, "$1_e");
  const near = [...FORMATS, ...BLOCKS].filter((format) => part && format.name.includes(part));
  const label = (format) => format.name + (format.max ? `, whose largest value is ${shortText(format.max, 6)}` : "");
  const choices = near.map((format) => [label(format), { format: format.name }]);
  return new InputError(`${quoted(name)} does not name one format. Choose one from the list.`, choices);
}

function requireChoice(what, name, choices) {
  if (name && !choices.includes(name)) {
    throw new InputError(`Unknown ${what} ${quoted(name)}. The choices are ${choices.join(", ")}.`);
  }
}

function showControls(format) {
  const isBlock = BLOCKS.includes(format);
  byId("workbench").dataset.view = isBlock ? "block" : "value";
  byId("tensor_scale").parentElement.hidden = !format?.hasTensorScale;
  byId("show-value").setAttribute("aria-pressed", !isBlock);
  byId("show-block").setAttribute("aria-pressed", isBlock);
  if (isBlock) fill("rule", format.rules.map((rule, index) => tag("option", { value: index ? rule : "" }, rule)));
  else if (format) byId("overflow").options[0].text = `${format.default_overflow} (default)`;
  const shown = { ...state, format: format?.name, rule: state.rule === format?.rules?.[0] ? "" : state.rule };
  for (const key of KEYS) {
    // Setting a field to the text that it has would move the caret.
    if (shown[key] !== null && byId(key).value !== shown[key]) byId(key).value = shown[key];
  }
  const page = format && tag("a", { href: `formats/${format.name.toLowerCase()}.html` }, format.name);
  fill("about", [page, format?.title && `: ${format.title}`]);
}

function render() {
  const format = lookUp(state.format);
  showControls(format);
  let problem = [];
  try {
    if (!format) throw unknownFormat(state.format);
    if (BLOCKS.includes(format)) {
      requireChoice("scale rule", state.rule, format.rules);
      showBlocks(state, format);
    } else {
      requireChoice("rounding", state.rounding, CATALOG.roundings);
      requireChoice("overflow policy", state.overflow, CATALOG.overflow_policies);
      showValue(state, format, FORMATS);
    }
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    problem = [error.message, ...choiceLinks(error.choices)];
    byId(state.code === null ? "code" : "value").value = "";
  }
  fill("problem", problem);
  byId("results").hidden = problem.length > 0;
}

for (const key of KEYS) byId(key).addEventListener("input", () => navigate({ [key]: byId(key).value }));
for (const id of ["show-value", "show-block"]) {
  byId(id).addEventListener("click", () => {
    if (byId(id).getAttribute("aria-pressed") === "true") return;
    navigate({ format: formatForOtherView() }, { asNewEntry: true });
  });
}
// A field of one line would join the rows of a table.
byId("value").addEventListener("paste", (event) => {
  const text = event.clipboardData.getData("text");
  if (!/\S\s*\n\s*\S/.test(text) || succeeds(() => parseNumber(readValue(text)))) return;
  event.preventDefault();
  navigate({ values: text.replaceAll("\r", ""), format: formatForOtherView() }, { asNewEntry: true });
  byId("values").focus();
});
addEventListener("popstate", () => {
  restoreState();
  render();
});
byId("workbench").hidden = false;
render();
