// Runs vector files through the converter's engine, and prints how many cases ran and which were wrong.
const fs = require("node:fs");
const { BlockFormat, Format, dequantize, encode, parseNumber, quantize } = require("./load_converter.js");

const wrong = [];
let cases = 0;

/** An IEEE code as the text of a hex float, as a user would type it. */
function typed(hex, { exponent_bits: exponentBits, mantissa_bits: mantissaBits, bias }) {
  const code = BigInt(`0x${hex}`);
  const hidden = 1n << BigInt(mantissaBits);
  const [mantissa, exponent] = [code % hidden, Number(code / hidden) % 2 ** exponentBits];
  const sign = code >> BigInt(exponentBits + mantissaBits) ? "-" : "";
  if (exponent === 2 ** exponentBits - 1) return sign + (mantissa ? "nan" : "inf");
  const significand = exponent ? hidden + mantissa : mantissa;
  return `${sign}0x${significand.toString(16)}p${Math.max(exponent, 1) - bias - mantissaBits}`;
}

function sameValue(number, hex) {
  if (hex === "nan") return number.isNaN;
  const other = parseNumber(typed(hex, { exponent_bits: 11, mantissa_bits: 52, bias: 1023 }));
  return !number.isNaN && number.negative === other.negative && number.top * other.bottom === other.top * number.bottom;
}

/** Of two alternatives, the engine's is the first. */
function matches(code, token, format) {
  if (token === "any" || code === null) return token === "any" && code === null;
  return token === "nan" ? format.isNaN(code) : format.hex(code) === token.split("|")[0];
}

function eachCase(file, groups, isRight) {
  for (const group of groups) {
    for (const row of group.cases) {
      cases += 1;
      if (!isRight(row, group)) wrong.push([file.to.name, group.why, row]);
    }
  }
}

const RUNNERS = {
  decode(file) {
    const format = new Format(file.from);
    eachCase(file, file.groups, ([code, bits], { why }) => {
      const { kind, value } = format.decode(BigInt(`0x${code}`));
      return kind === why && sameValue(value, bits);
    });
  },

  encode(file) {
    const format = new Format(file.to);
    eachCase(file, file.groups, ([input, ...tokens], { overflow }) => {
      const number = parseNumber(typed(input, file.from));
      return overflow.every((policy) =>
        file.roundings.every((rounding, at) => matches(encode(number, format, rounding, policy), tokens[at], format)));
    });
  },

  block(file) {
    const block = new BlockFormat({ ...file.to, scale_rules: file.scale_rules });
    const offered = (rules) => rules.filter((rule) => block.rules.includes(rule));
    const supported = (group) => offered(group.scale_rules ?? block.rules).length;
    const numberOf = (input) => parseNumber(typed(input, file.from));
    const tensorOf = (group) => (group.tensor_scale ? numberOf(group.tensor_scale) : undefined);
    const run = (inputs, rule, group) => quantize(inputs.map(numberOf), block, rule, tensorOf(group));
    const decodes = (scale, codes, values, group) =>
      codes.every((code, lane) => sameValue(dequantize(scale, code, block, tensorOf(group)), values[lane]));

    eachCase(file, file.groups.filter(supported), ([inputs, scale, tokens, values], group) =>
      offered(group.scale_rules).every((rule) => {
        const got = run(inputs, rule, group);
        return matches(got.scale, scale, block.scale)
          && tokens.every((token, lane) => matches(got.codes && got.codes[lane], token, block.element))
          && (!got.codes || decodes(got.scale, got.codes, values, group));
      }));
    eachCase(file, file.scales.filter(supported), ([amax, ...scales], group) =>
      block.rules.every((rule, at) => matches(run([amax], rule, group).scale, scales[at], block.scale)));
    eachCase(file, file.dequantize, ([scale, codes, values], group) =>
      decodes(BigInt(`0x${scale}`), codes.map((code) => BigInt(`0x${code}`)), values, group));
  },
};

for (const path of process.argv.slice(2)) {
  const file = JSON.parse(fs.readFileSync(path));
  RUNNERS[file.kind](file);
}
console.log(JSON.stringify({ cases, wrong: wrong.slice(0, 5) }));
