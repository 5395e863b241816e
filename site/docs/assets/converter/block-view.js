// The view of a list of numbers, cut into blocks that each share a scale.
"use strict";

const MAX_VALUES = 1024;

function showBlocks(state, block) {
  const texts = readList(state.values);
  if (!texts.length) throw new InputError("Type some numbers, with spaces or commas between them.");
  if (texts.length > MAX_VALUES) {
    throw new InputError(`The list has ${texts.length} numbers, and the limit is ${MAX_VALUES}.`);
  }
  const numbers = texts.map(parseNumber);
  const far = numbers.findIndex((number) => number.approximate);
  if (far >= 0) throw new InputError(`${quoted(texts[far])} is too far beyond every format for this view.`);
  const tensor = block.hasTensorScale ? tensorScale(state.tensor_scale, numbers, block) : undefined;

  const sections = [];
  for (let start = 0; start < texts.length; start += block.size) {
    const part = numbers.slice(start, start + block.size);
    const quantized = quantize(part, block, state.rule || block.rules[0], tensor);
    sections.push(blockSection(texts.slice(start), part, start, { ...quantized, tensor }, block));
  }
  byId("reading").textContent = `Read ${texts.length} value${texts.length > 1 ? "s" : ""}, with the digits as written.`;
  const hex = texts.find((text) => HEX_INTEGER.test(text));
  fill("blocks", [
    hex && notice("hint", `${quoted(hex)} is read as the number ${shortText(parseNumber(hex), 17)}. This view takes no codes.`),
    block.hasTensorScale && !tensor && missingTensorScaleNotice(numbers, block),
    ...sections,
  ]);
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

function blockSection(texts, numbers, start, quantized, block) {
  const { amax, scale, codes, tensor } = quantized;
  const factor = block.scale.value(scale);
  const power = !block.scale.has_zero && factor.isFinite ? [...powerTag("2", factor.exponent), " = "] : [];
  const section = byId("block-template").content.cloneNode(true);
  section.querySelector("h2").textContent = `Values ${start + 1} to ${start + numbers.length}`;
  section.querySelector("dl").append(...facts([
    ["Largest magnitude", amax && shortText(amax, 12)],
    ["Tensor scale", tensor && shortText(tensor, 9)],
    ["Scale", [...power, shortText(factor, 12)]],
    ["Scale code", [codeTag(scale, block.scale), ` (${scale})`]],
    ["Bits per value", `${block.bits_per_value}, in a full block of ${block.size}`],
  ]));
  if (codes) {
    const rows = numbers.map((number, lane) => elementRow(texts[lane], number, lane, quantized, block));
    section.querySelector("tbody").append(...rows);
  } else {
    const words = "A NaN or an infinity makes the scale NaN, and with it every value of the block.";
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
    numberCell(text.length > LONG_TEXT ? shortText(number, 17) : text),
    numberCell(shortText(scaled[lane], 6)),
    tag("td", {}, codeTag(codes[lane], element)),
    tag("td", {}, bitsTag(codes[lane], element)),
    numberCell(shortText(element.value(codes[lane]), 12)),
    numberCell(tag("strong", {}, shortText(stored, 12))),
    numberCell(shortText(errors.absolute, 4)),
    numberCell(percentText(errors.relative)),
    tag("td", {}, (clamped && "clamped") || (stored.isZero && !number.isZero && "lost")),
  );
}
