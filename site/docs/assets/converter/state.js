// What the converter shows, as one object, and how it is kept in the address and the browser's history.
"use strict";

const FORMATS = CATALOG.formats.map((entry) => new Format(entry));
const BLOCKS = CATALOG.blocks.map((entry) => new BlockFormat(entry));
const FLOAT32 = FORMATS.find((format) => format.name === "float32");
const KEYS = ["value", "code", "values", "format", "rounding", "overflow", "rule", "tensor_scale"];
const DEFAULTS = {
  // An empty overflow or rule is the format's default.
  ...Object.fromEntries(KEYS.map((key) => [key, defaultOf(byId(key))])),
  code: null, // while the input is a value
  isStep: false, // whether the code came from a click on a bit or a neighbour
  otherViewFormat: null, // the format that the other tab had last
};
// Servers refuse a long query. They never see the part after #.
const LONGEST_QUERY = 2000;
// Browsers drop or refuse changes of the address that come too fast: over 100 in 10 seconds, in Safari.
const BURST_WRITES = 40;
const BURST_MS = 10000;
const SLOW_MS = 400;

const normalName = (name) => name.trim().toLowerCase().replaceAll("-", "_");
let state = history.state?.converter ?? stateFromAddress();
let recentWrites = [];
let pendingWrite = null;
history.replaceState({ converter: state }, "");

/** From the markup, as a browser may have put back what the field held on an earlier visit. */
function defaultOf(field) {
  return field.defaultValue ?? (field.querySelector("[selected]") ?? field.options[0])?.value ?? "";
}

function lookUp(name) {
  return [...FORMATS, ...BLOCKS].find((format) => format.spellings.includes(normalName(name)));
}

function stateFromAddress() {
  const query = new URLSearchParams(`${location.search}&${location.hash.slice(1)}`);
  const found = Object.fromEntries(KEYS.map((key) => [key, query.get(key) ?? DEFAULTS[key]]));
  // A query reads the plus of a hand-written 1e+5 as a space.
  found.value = found.value.replace(/([\d.]e|p) (?=\d)/i, "$1+");
  for (const key of ["rounding", "overflow", "rule"]) found[key] = normalName(found[key]) || DEFAULTS[key];
  return { ...DEFAULTS, ...found };
}

function stateWith(changes) {
  const next = { ...state, ...changes };
  if ("code" in changes) next.isStep = Boolean(changes.isStep);
  if ("value" in changes) Object.assign(next, { code: null, isStep: false });
  if (!("format" in changes)) return next;

  const [before, after] = [lookUp(state.format), lookUp(next.format)];
  if (next.isStep && before instanceof Format) {
    Object.assign(next, { code: null, isStep: false, value: compactText(before.value(BigInt(state.code))) });
  }
  const switchesView = before && (before instanceof Format) !== (after instanceof Format);
  if (switchesView) next.otherViewFormat = before.name;
  if (after.rules && !after.rules.includes(next.rule)) next.rule = "";
  return next;
}

/** The format that the other tab had last or, the first time, one with the same elements. */
function formatForOtherView() {
  const format = lookUp(state.format);
  const related = format instanceof BlockFormat
    ? lookUp(format.element.name)
    : BLOCKS.find((block) => block.element.name === format?.name);
  const tab = byId(format instanceof BlockFormat ? "show-value" : "show-block");
  return state.otherViewFormat ?? related?.name ?? tab.dataset.format;
}

function addressOf(shown) {
  const format = lookUp(shown.format);
  const [input, ...options] = format instanceof BlockFormat
    ? ["values", "rule", ...(format.hasTensorScale ? ["tensor_scale"] : [])]
    : [shown.code === null ? "value" : "code", "rounding", "overflow"];
  const keys = [input, "format", ...options.filter((key) => shown[key] !== DEFAULTS[key])];
  const pairs = keys.map((key) => [key, shown[key]]).filter(([, text]) => text.length <= MAX_TEXT);
  const query = `${new URLSearchParams(pairs)}`;
  return query.length <= LONGEST_QUERY ? `?${query}` : `?${new URLSearchParams({ format: shown.format })}#${query}`;
}

function dropPendingWrite() {
  clearTimeout(pendingWrite);
  pendingWrite = null;
}

function writeAddress(method) {
  dropPendingWrite();
  recentWrites = [...recentWrites.filter((time) => time > Date.now() - BURST_MS), Date.now()];
  history[method]({ converter: state }, "", addressOf(state));
}

/** With `asNewEntry`, Back returns to the state before. */
function changeState(changes, asNewEntry) {
  if (asNewEntry && pendingWrite) writeAddress("replaceState");
  state = stateWith(changes);
  if (asNewEntry) writeAddress("pushState");
  else if (recentWrites.length < BURST_WRITES) writeAddress("replaceState");
  else pendingWrite ??= setTimeout(() => writeAddress("replaceState"), SLOW_MS);
}

function restoreState() {
  dropPendingWrite();
  const isHeading = byId(location.hash.slice(1)) !== null;
  // A link to a heading adds an entry without a state, and may have pushed a long list out of the address.
  if (!history.state?.converter && isHeading) writeAddress("replaceState");
  else state = history.state?.converter ?? stateFromAddress();
}
