// What the converter shows, as one object, and how it is kept in the address and the browser's history.
"use strict";

const FORMATS = CATALOG.formats.map((entry) => new Format(entry));
const BLOCKS = [
  ...CATALOG.blocks.map((entry) => new BlockFormat(entry)),
  ...CATALOG.integers.filter((entry) => entry.recipes).map((entry) => new IntegerFormat(entry)),
];
const FLOAT32 = FORMATS.find((format) => format.name === "float32");
const KEYS = ["value", "code", "values", "format", "rounding", "overflow", "rule", "tensor_scale"];
const DEFAULTS = {
  // An empty overflow or rule is the format's default.
  ...Object.fromEntries(KEYS.map((key) => [key, defaultOf(byId(key))])),
  code: null, // while the input is a value
  isStep: false, // whether the code came from a click on a bit or a neighbour
  otherViewFormat: null, // the format that the other tab had last
};
// The address also holds these two, which no field shows.
const CLICKED = "clicked";
const OTHER_FORMAT = "other_format";
// A query reads + as a space, but in a hand-written 1e+5 it is a plus.
const EXPONENT_PLUS = /([\d.]e|[\da-f.]p)\+(?=\d)/gi;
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

/** Capitals matter only in a name such as MLIR's f8E4M3, which is ambiguous without them. */
function lookUp(name) {
  return [...FORMATS, ...BLOCKS].find(({ spellings }) => spellings.includes(name) || spellings.includes(normalName(name)));
}

function stateFromAddress() {
  const query = new URLSearchParams(`${location.search}&${location.hash.slice(1)}`.replace(EXPONENT_PLUS, "$1%2B"));
  const found = Object.fromEntries(KEYS.map((key) => [key, query.get(key) ?? DEFAULTS[key]]));
  for (const key of ["rounding", "overflow", "rule"]) found[key] = normalName(found[key]) || DEFAULTS[key];
  const [format, other] = [found.format, query.get(OTHER_FORMAT) ?? ""].map(lookUp);
  const hasCode = found.code !== null && format instanceof Format && succeeds(() => parseCode(found.code, format));
  return {
    ...found,
    isStep: hasCode && query.has(CLICKED),
    otherViewFormat: other && (other instanceof Format) !== (format instanceof Format) ? other.name : null,
  };
}

function stateWith(changes) {
  const next = { ...state, ...changes };
  if ("code" in changes) next.isStep = Boolean(changes.isStep);
  if ("value" in changes) Object.assign(next, { code: null, isStep: false });
  if (!("format" in changes)) return next;

  const [before, after] = [lookUp(state.format), lookUp(next.format)];
  if (state.isStep && next.isStep && before instanceof Format) {
    Object.assign(next, { code: null, isStep: false, value: compactText(before.value(parseCode(state.code, before).code)) });
  }
  const switchesView = before && (before instanceof Format) !== (after instanceof Format);
  if (switchesView) next.otherViewFormat = before.name;
  if (after.rules && !after.rules.includes(next.rule)) next.rule = "";
  return next;
}

/** The format that the other tab had last or, the first time, one with the same elements. */
function formatForOtherView() {
  const format = lookUp(state.format);
  const related = BLOCKS.includes(format)
    ? format.element && lookUp(format.element.name)
    : BLOCKS.find((block) => block.element && block.element.name === format?.name);
  const tab = byId(BLOCKS.includes(format) ? "show-value" : "show-block");
  return state.otherViewFormat ?? related?.name ?? tab.dataset.format;
}

/** The whole state, with what the other tab holds, so that a link goes on exactly as this page would. */
function addressOf(shown) {
  const valueKey = shown.code === null ? "value" : "code";
  const input = BLOCKS.includes(lookUp(shown.format)) ? "values" : valueKey;
  const changed = KEYS.filter((key) => shown[key] !== DEFAULTS[key] && (key !== "value" || valueKey === key));
  // A text that is too long stays just too long.
  const pairs = [...new Set([input, "format", ...changed])].map((key) => [key, shown[key].slice(0, MAX_TEXT + 1)]);
  if (shown.isStep) pairs.push([CLICKED, "1"]);
  if (shown.otherViewFormat) pairs.push([OTHER_FORMAT, shown.otherViewFormat]);
  const query = `${new URLSearchParams(pairs)}`.replace(EXPONENT_PLUS, "$1%20");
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
