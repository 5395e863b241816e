// An integer or codebook format. Its recipes are formulas from the catalog, and compute in float32.
"use strict";

const f32 = Math.fround;

function roundToEven(value) {
  const nearest = Math.round(value);
  return nearest - value === 0.5 && nearest % 2 ? nearest - 1 : nearest;
}

function roundToFloat(value, { mantissa_bits: mantissaBits, bias }) {
  if (!value || !Number.isFinite(value)) return value;
  const exponent = Math.floor(Math.log2(Math.abs(value)));
  const step = 2 ** (Math.max(exponent, 1 - bias) - mantissaBits);
  const rounded = roundToEven(value / step) * step;
  return Math.abs(rounded) >= 2 ** (bias + 1) ? rounded * Infinity : rounded;
}

const OPERATIONS = {
  add: (a, b) => a + b,
  subtract: (a, b) => a - b,
  multiply: (a, b) => a * b,
  divide: (a, b) => a / b,
  negative: (a) => -a,
  less: (a, b) => a < b,
  at_most: (a, b) => a <= b,
  equal: (a, b) => a === b,
  choose: (test, then, otherwise) => (test !== 0 ? then : otherwise),
  min: Math.min,
  max: Math.max,
  abs: Math.abs,
  floor: Math.floor,
  ceil: Math.ceil,
  round: roundToEven,
  round_away: (a) => Math.sign(a) * Math.round(Math.abs(a)),
  source: (a) => a,
  float16: (a) => roundToFloat(a, { mantissa_bits: 10, bias: 15 }),
  bfloat16: (a) => roundToFloat(a, { mantissa_bits: 7, bias: 127 }),
};

const extremeOf = (values) => (-Math.min(...values) > Math.max(...values) ? Math.min(...values) : Math.max(...values));
const OVER_GROUPS = { extreme: extremeOf, mean: (values) => values.reduce((a, b) => a + b) / values.length };

/** A formula's value for one group. `groups` are those that extreme() and mean() look at. */
function formulaValue(tree, known, round, groups = [known]) {
  if (!Array.isArray(tree)) return typeof tree === "string" ? known[tree] : round(tree);
  const [name, ...operands] = tree;
  if (name in OVER_GROUPS) return round(OVER_GROUPS[name](groups.map((other) => formulaValue(operands[0], other, round))));
  return round(OPERATIONS[name](...operands.map((operand) => formulaValue(operand, known, round, groups))));
}

/** The value of a field that is nearest to a number. A tie goes to the even integer, or to a table's lower value. */
function storedValue(value, { float, levels, table }, round = f32) {
  if (float) return roundToFloat(value, float);
  const number = Number.isNaN(value) ? 0 : value;
  if (!table.length) return clamp(roundToEven(number), levels[0], levels.at(-1));
  return levels.find((level, index) => !(number > round(level + levels[index + 1]) / 2));
}

class IntegerFormat {
  constructor(entry) {
    Object.assign(this, entry);
    this.rules = entry.recipes.map(([name]) => name);
  }

  /** For each group of float32 values: its fields, its scale, and each value's code and decoded value. */
  quantize(groups, rule) {
    const steps = this.recipes.find(([name]) => name === rule)[1];
    const { levels, table } = this.kinds.codes;
    const known = groups.map((values) => {
      const padded = [...values, ...Array((this.multiple - (values.length % this.multiple)) % this.multiple).fill(0)];
      const amax = Math.max(...padded.map(Math.abs));
      const peak = padded.find((value) => Math.abs(value) === amax);
      const extremes = { low: Math.min(...padded), high: Math.max(...padded), amax, peak };
      return Object.assign(Object.create(null), extremes, { qmin: levels[0], qmax: levels.at(-1), eps: 2 ** -23 });
    });
    for (const [name, tree] of steps.filter(([step]) => step !== "codes")) {
      const kind = Object.hasOwn(this.kinds, name) && this.kinds[name];
      const values = known.map((own) => formulaValue(tree, own, f32, kind.spans_rows ? known : [own]));
      known.forEach((own, index) => (own[name] = kind ? storedValue(values[index], kind) : values[index]));
    }
    const formula = steps.find(([name]) => name === "codes")?.[1];
    return groups.map((values, index) => {
      const own = known[index];
      const [scale, zeroPoint, offset] = this.formulas.map((tree) => formulaValue(tree, own, Number));
      const lanes = values.map((x) => {
        const quotient = (x - offset) / scale + zeroPoint;
        const element = formula === undefined
          ? storedValue(quotient, this.kinds.codes, Number)
          : storedValue(formulaValue(formula, { ...own, x }, f32), this.kinds.codes);
        // Of a table's two zeros, the second is for positive values.
        const code = !table.length ? element : quotient > element ? table.lastIndexOf(element) : table.indexOf(element);
        return { quotient, code: code + 0, value: (element - zeroPoint) * scale + offset };
      });
      const fields = Object.keys(this.kinds).filter((name) => name !== "codes").map((name) => [name, own[name]]);
      return { fields, scale, lanes };
    });
  }
}
