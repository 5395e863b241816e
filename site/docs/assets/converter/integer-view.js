// The view of a list of numbers in an integer or codebook format.
"use strict";

const floatText = (value, digits) => shortText(parseNumber(String(value).replace("Infinity", "inf")), digits);

function integerSections(rows, format, rule) {
  const isOneGroup = format.group === "tensor";
  const parts = (isOneGroup ? [rows.flat()] : rows).flatMap((row, index, all) => {
    const size = Number(format.group) || row.length;
    return Array.from({ length: Math.ceil(row.length / size) }, (_, group) => ({
      title: blockTitle(all, index, group * size, Math.min((group + 1) * size, row.length)),
      texts: row.slice(group * size, (group + 1) * size),
    }));
  });
  const groups = parts.map(({ texts }) => texts.map((text) => {
    const value = Number(exactText(nearestFloat32(parseNumber(text))));
    if (!Number.isFinite(value)) throw new InputError(`${format.name} has no code for ${quoted(text)}. Each value must be a finite float32.`);
    return value;
  }));
  return format.quantize(groups, rule).map(({ fields, scale, lanes }, index) => {
    const section = byId("integer-template").content.cloneNode(true);
    section.querySelector("h2").textContent = parts[index].title;
    section.querySelector("dl").append(...facts([
      ["Decoded value", tag("code", {}, format.value)],
      ...fields.map(([name, value]) => [name, floatText(value, 9)]),
      ["Bits per value", format.bits_per_value],
    ]));
    section.querySelector("tbody").append(...lanes.map(({ quotient, code, value }, lane) => tag(
      "tr",
      {},
      numberCell(parts[index].texts[lane].length > LONG_TEXT ? floatText(groups[index][lane], 9) : parts[index].texts[lane]),
      numberCell(scale ? floatText(quotient, 5) : ""),
      numberCell(String(code)),
      numberCell(tag("strong", {}, floatText(value, 9))),
      numberCell(floatText(value - groups[index][lane], 4)),
    )));
    return section;
  });
}
