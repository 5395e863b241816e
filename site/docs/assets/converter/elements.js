// Builds the converter's HTML. Text only ever enters the page as a text node, so it cannot become markup.
"use strict";

const byId = (id) => document.getElementById(id);

function tag(name, attributes, ...children) {
  const element = document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else element.setAttribute(key, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

const fill = (id, children) => byId(id).replaceChildren(...children.filter(Boolean));
const hexText = (code, format) => `0x${format.hex(code)}`;
const codeTag = (code, format) => tag("code", {}, hexText(code, format));
const powerTag = (base, exponent) => [base, tag("sup", {}, String(exponent).replace("-", "−"))];
const notice = (kind, ...words) => tag("p", { class: `notice ${kind}` }, ...words);
const numberCell = (text) => tag("td", { class: "number" }, text);
const percentText = (ratio) => `${shortText(ratio.times(new Exact(false, 100n)), 3)}%`;

/** Pairs of term and description, as the children of a <dl>. A pair without a description is left out. */
function facts(pairs) {
  return pairs
    .filter(([, description]) => description)
    .flatMap(([term, description]) => [tag("dt", {}, term), tag("dd", {}, description)]);
}

/** Each field that the format has, with its part of the code in binary. */
function fieldsOf(code, format) {
  const digits = code.toString(2).padStart(format.bits, "0");
  const ends = [0, format.sign_bits, format.bits - format.mantissa_bits, format.bits];
  return ["sign", "exponent", "mantissa"]
    .map((name, index) => ({ name, start: ends[index], digits: digits.slice(ends[index], ends[index + 1]) }))
    .filter((field) => field.digits);
}

function bitsTag(code, format) {
  const fields = fieldsOf(code, format).map(({ name, digits }) => tag("span", { class: name }, digits));
  return tag("span", { class: "bits" }, fields);
}

/** A link to another state of the converter. A plain click goes there without loading the page again. */
function stateLink(changes, ...children) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    navigate(changes, { asNewEntry: true });
    byId("workbench").scrollIntoView({ block: "start" });
    byId("format").focus({ preventScroll: true });
  };
  return tag("a", { href: addressOf(stateWith(changes)), onclick }, ...children);
}
