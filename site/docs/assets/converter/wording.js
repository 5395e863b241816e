// What the converter says about a conversion.
"use strict";

const HEX_INTEGER = /^0x[\da-f]+$/i;

function formula({ sign, exponent, mantissa, kind }, format) {
  if (kind === "nan" || kind === "infinity") return `This code is reserved for ${kind === "nan" ? "NaN" : kind}.`;
  if (format.twos_complement) {
    const integer = sign ? mantissa - format.signMask : mantissa;
    return [`${integer} × `.replace("-", "−"), ...powerTag("2", format.minExponent - format.mantissa_bits)];
  }
  const hidden = exponent === 0 && format.has_zero ? 0 : 1;
  const bias = format.bias < 0 ? `+ ${-format.bias}` : `− ${format.bias}`;
  return [
    ...(format.sign_bits ? [...powerTag("(−1)", sign), " × "] : []),
    ...powerTag("2", `${hidden ? exponent : 1} ${bias}`),
    ` × (${hidden} + ${mantissa}/${format.binadeSize})`,
  ];
}

function unspecifiedNotice(number, format, conversion) {
  const input = number.isNaN ? "NaN" : number.isZero ? "zero" : "a negative number";
  return notice(
    "warning",
    tag("strong", {}, "Unspecified. "),
    `${format.name} has no code for ${input}, and no specification says what the result should be.`,
    conversion && " Floatproof gives NaN, and a library may give anything.",
  );
}

function outcomeText({ kind }) {
  return { nan: "NaN", infinity: "infinity" }[kind] ?? "the largest finite magnitude";
}

function losesInfinity({ result, unspecified }, number) {
  return !number.isFinite && !number.isNaN && result.kind !== "infinity" && !unspecified;
}

function decision(conversion, number, { rounding, overflow }) {
  const { result, place, guard, round, sticky } = conversion;
  if (conversion.unspecified) return "The result is unspecified.";
  if (number.isNaN) return "NaN stays NaN.";
  if (!number.isFinite) return `Under ${overflow}, infinity gives ${outcomeText(result)}.`;
  if (conversion.overflowed) return `It rounds past the largest value, and gives ${outcomeText(result)}.`;
  if (place.below < 0n) return "It is below the smallest value, and the format has no zero.";
  if (!conversion.inexact) return "No set bit is dropped: the format holds this value exactly.";

  const way = `the magnitude rounds ${conversion.roundedUp ? "up" : "down"}`;
  if (rounding === "to_odd") return `A set bit is dropped, so the odd code is taken: ${way}.`;
  if (rounding.startsWith("toward")) return `A set bit is dropped, and under ${rounding} ${way}.`;
  if (!guard) return `Guard is 0, so less than half a step is dropped: ${way}.`;
  if (round || sticky) return `Guard and a later bit are 1, so more than half a step is dropped: ${way}.`;
  const tie = rounding === "nearest_even" ? "to the even code" : "away from zero";
  return `Only guard is 1, so this is a tie, which goes ${tie}: ${way}.`;
}

function rangeNotice(conversion, number, format, { rounding, overflow }) {
  const { result, place } = conversion;
  if (losesInfinity(conversion, number)) {
    return notice(
      "warning",
      tag("strong", {}, result.value.isNaN ? "Infinity is lost. " : "Infinity is clamped. "),
      `${format.hasInf ? "" : `${format.name} has no infinity. `}Under ${overflow}, it becomes `,
      `${result.value.isNaN ? "NaN" : shortText(result.value, 17)}.`,
    );
  }
  if (conversion.overflowed) {
    return notice(
      "warning",
      tag("strong", {}, "Overflow. "),
      `The largest value is ${shortText(format.max, 17)}. `,
      `Under ${rounding} and ${overflow}, this input gives ${outcomeText(result)}.`,
    );
  }
  if (!conversion.underflowed) return null;
  let effect = "keeps fewer significant bits";
  if (result.kind === "zero") effect = "becomes zero";
  if (place.below < 0n) effect = "is raised to the smallest value";
  return notice("warning", tag("strong", {}, "Underflow. "), `The input is below the normal range, and ${effect}.`);
}

const nearestFloat32 = (number) => FLOAT32.value(encode(number, FLOAT32, "nearest_even", "nonsaturating"));

/** Most code takes a number as float32 first, by nearest_even, and only then narrows it. */
function doubleRoundingNotice(number, code, format, { rounding, overflow }) {
  if (format.bits >= FLOAT32.bits || !number.isFinite) return null;
  const first = nearestFloat32(number);
  const second = encode(first, format, rounding, overflow);
  if (second === code) return null;
  const gives = second === null
    ? ["has no specified result"]
    : ["gives ", codeTag(second, format), ` (${shortText(format.value(second), 17)})`];
  return notice(
    "warning",
    tag("strong", {}, "Going through float32 gives another code. "),
    `The nearest float32 is ${shortText(first, 17)}, which then `,
    gives,
    ".",
  );
}

/** The ways to read the Value field as something other than one number. */
function otherReadings(text, format) {
  const typed = text.trim();
  const isAllBits = /^[01]+$/.test(typed) && typed.length === format.bits;
  const isPlainNumber = /^\d+(e\d+)?$/i.test(typed) && !isAllBits;
  const readings = [];
  if (!isPlainNumber && succeeds(() => format.parseCode(typed))) {
    readings.push([`Read it as a ${format.name} code`, { code: typed }]);
  }
  if (succeeds(() => readList(typed).map(parseNumber).length > 1)) {
    readings.push(["Read it as a block of values", { values: typed, format: formatForOtherView() }]);
  }
  return readings;
}

function succeeds(attempt) {
  try {
    return Boolean(attempt());
  } catch (error) {
    if (error instanceof InputError) return false;
    throw error;
  }
}

const choiceLinks = (choices) => choices.map(([label, changes]) => tag("span", { class: "choice" }, stateLink(changes, label)));

function missingTensorScaleNotice(numbers, { name, element, scale }) {
  const wanted = amaxOf(numbers).over(element.max);
  const isOutOfRange = wanted.exceeds(scale.max) || (!wanted.isZero && scale.magnitude(scale.minNormalRank).exceeds(wanted));
  return notice(
    isOutOfRange ? "warning" : "hint",
    tag("strong", {}, "There is no tensor scale. "),
    `${name} usually has one: a float32 for the whole tensor, which brings its values into the range of the block scales.`,
    isOutOfRange && " These values lie outside that range, so without one they lose digits, or everything.",
    choiceLinks([["Derive it from these values", { tensor_scale: "auto" }]]),
  );
}
