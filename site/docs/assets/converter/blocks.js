// One block: its shared scale, its elements, and the values that they stand for.
"use strict";

class BlockFormat {
  constructor(entry) {
    Object.assign(this, entry, { element: new Format(entry.element), scale: new Format(entry.scale) });
    this.hasTensorScale = this.scale.has_zero;
    // The libraries' NVFP4 recipes compute in float32. Only the exact one, the first, is done here.
    this.rules = this.hasTensorScale ? entry.scale_rules.slice(0, 1) : entry.scale_rules;
  }
}

/** Whether an MX rule takes the scale one step above the floor rule's. `scaled` is amax under that scale. */
const STEPS_UP = {
  floor: () => false,
  ceil: (scaled, element) => scaled.exceeds(new Exact(false, 1n).shifted(element.max.exponent)),
  rceil: (scaled, element) => scaled.exceeds(element.max),
  even(scaled, element) {
    const topStep = element.magnitude(element.maxRank + 1n).minus(element.max);
    const nextPower = new Exact(false, 2n).shifted(element.max.exponent);
    return !nextPower.minus(topStep.shifted(-1)).exceeds(scaled);
  },
  even_v1_1: (scaled, element) => roundedRank(locate(scaled, element), "nearest_even") > element.maxRank,
};

const cast = (number, format) => encode(number, format, "nearest_even", "saturate");

const ONE = new Exact(false, 1n);

/** The largest finite magnitude. */
function amaxOf(numbers) {
  const larger = (largest, number) => (number.isFinite && number.exceeds(largest) ? number.magnitude : largest);
  return numbers.reduce(larger, new Exact(false, 0n));
}

/** The tensor scale that takes amax to the top of both formats. It is a float32. */
function derivedTensorScale(numbers, { element, scale }, float32) {
  const derived = float32.value(cast(amaxOf(numbers).over(element.max.times(scale.max)), float32));
  return derived.isZero ? ONE : derived;
}

function scaleCode(amax, { element, scale }, rule) {
  if (scale.has_zero) return cast(amax.over(element.max), scale);
  if (amax.isZero) return 0n;
  const floor = amax.exponent - element.max.exponent;
  const exponent = STEPS_UP[rule](amax.shifted(-floor), element) ? floor + 1 : floor;
  return clamp(BigInt(exponent + scale.bias), 0n, scale.maxRank);
}

/** `codes` is null for a block with a NaN or an infinity, whose elements are unspecified. */
function quantize(numbers, block, rule, tensor = ONE) {
  if (!numbers.every((number) => number.isFinite)) return { scale: block.scale.nanCode(false), codes: null };
  const amax = amaxOf(numbers);
  const scale = scaleCode(amax.over(tensor), block, rule);
  const factor = block.scale.value(scale).times(tensor);
  const scaled = numbers.map((number) => (factor.isZero ? new Exact(number.negative, 0n) : number.over(factor)));
  return { amax, scale, scaled, codes: scaled.map((number) => cast(number, block.element)) };
}

function dequantize(scale, code, block, tensor = ONE) {
  return block.element.value(code).times(block.scale.value(scale)).times(tensor);
}
