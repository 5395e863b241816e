// The view of a list of numbers, cut into blocks that each share a scale.
"use strict";

const MAX_VALUES = 1024;

function showBlocks(state, block) {
  const { rows, skipped, others } = readRows(state.values);
  const texts = rows.flat();
  if (!texts.length) throw new InputError("Type some numbers, with spaces or commas between them.");
  if (texts.length > MAX_VALUES) {
    throw new InputError(`The list has ${texts.length} numbers, and the limit is ${MAX_VALUES}.`);
  }
  const numbers = texts.map(parseNumber);
  const far = numbers.findIndex((number) => number.approximate);
  if (far >= 0) throw new InputError(`${quoted(texts[far])} is too large or too small to show in a block.`);
  const tensor = block.hasTensorScale ? tensorScale(state.tensor_scale, numbers, block) : undefined;
  const rule = state.rule || block.rules[0];
  const sections = block instanceof IntegerFormat ? integerSections(rows, block, rule) : floatSections(rows, numbers, block, rule, tensor);
  fill("reading", [listReading(rows, skipped), ...choiceLinks(others)]);
  const hex = texts.find((text) => HEX_INTEGER.test(text));
  fill("blocks", [
    hex && notice("hint", `${quoted(hex)} is read as the number ${shortText(parseNumber(hex), 17)}. A block is made from values, not from codes.`),
    block.hasTensorScale && !tensor && missingTensorScaleNotice(numbers, block),
    ...sections,
  ]);
}

const blockTitle = (rows, index, start, end) => `${rows.length > 1 ? `Row ${index + 1}, values` : "Values"} ${start + 1} to ${end}`;

function floatSections(rows, numbers, block, rule, tensor) {
  const sections = [];
  let rowStart = 0;
  for (const [index, row] of rows.entries()) {
    for (let start = 0; start < row.length; start += block.size) {
      const end = Math.min(start + block.size, row.length);
      const part = numbers.slice(rowStart + start, rowStart + end);
      const quantized = { ...quantize(part, block, rule, tensor), tensor };
      sections.push(blockSection(blockTitle(rows, index, start, end), row.slice(start), part, quantized, block));
    }
    rowStart += row.length;
  }
  return sections;
}

/** Undefined where there is none. */
function tensorScale(text, numbers, block) {
  const word = text.trim().toLowerCase();
  if (word === "" || word === "none") return undefined;
  if (word === "auto") return derivedTensorScale(numbers, block, FLOAT32);
  const rounded = nearestFloat32(parseNumber(readValue(text)));
  if (rounded.negative || rounded.isZero || !rounded.isFinite) {
    throw new InputError(`The tensor scale must be a positive, finite float32, or auto. ${quoted(text)} is not.`);
  }
  return rounded;
}

function blockSection(title, texts, numbers, quantized, block) {
  const { amax, scale, codes, tensor } = quantized;
  const factor = block.scale.value(scale);
  const power = !block.scale.has_zero && factor.isFinite ? [...powerTag("2", factor.exponent), " = "] : [];
  const section = byId("block-template").content.cloneNode(true);
  section.querySelector("h2").textContent = title;
  section.querySelector("dl").append(...facts([
    ["Largest magnitude (amax)", amax && inputText(amax, [FLOAT32], 12)],
    ["Tensor scale", tensor && shortText(tensor, 9)],
    ["Scale", [...power, shortText(factor, 12)]],
    ["Scale code", [codeTag(scale, block.scale), ` (${scale})`]],
    ["Bits per value", `${block.bits_per_value}, in a full block of ${block.size}`],
  ]));
  if (codes) {
    const rows = numbers.map((number, lane) => elementRow(texts[lane], number, lane, quantized, block));
    section.querySelector("tbody").append(...rows);
  } else {
    const words = "A NaN or an infinity makes the scale NaN. Every value of this block then reads back as NaN.";
    section.querySelector(".scroll").replaceWith(notice("warning", words));
  }
  return section;
}

function elementRow(text, number, lane, { scale, scaled, codes, tensor }, block) {
  const { element } = block;
  const stored = dequantize(scale, codes[lane], block, tensor);
  const errors = errorsOf(stored, number);
  const clamped = explain(scaled[lane], element, "nearest_even", "saturate").overflowed;
  return tag(
    "tr",
    {},
    numberCell(text.length > LONG_TEXT ? inputText(number, [FLOAT32], 17) : text),
    numberCell(inputText(scaled[lane], [element], 6)),
    tag("td", {}, codeTag(codes[lane], element)),
    tag("td", {}, bitsTag(codes[lane], element)),
    numberCell(shortText(element.value(codes[lane]), 12)),
    numberCell(tag("strong", {}, shortText(stored, 12))),
    numberCell(shortText(errors.absolute, 4)),
    numberCell(percentText(errors.relative)),
    tag("td", {}, (clamped && "clamped") || (stored.isZero && !number.isZero && "becomes zero")),
  );
}
