// node glue.js OPERATION: for each line of hex, the result in hex.

const view = new DataView(new ArrayBuffer(8));
const double = (word) => (view.setBigUint64(0, BigInt(`0x${word}`)), view.getFloat64(0));
const code = (value) => (view.setFloat16(0, value), view.getUint16(0));
const answer = {
  encode: (word) => code(double(word)),
  round: (word) => code(Math.f16round(double(word))),
  decode: (word) => {
    view.setUint16(0, parseInt(word, 16));
    view.setFloat64(0, view.getFloat16(0));
    return view.getBigUint64(0);
  },
}[process.argv[2]];
const words = require("node:fs").readFileSync(0, "utf8").split(/\s+/).filter(Boolean);
console.log(words.map((word) => answer(word).toString(16)).join("\n"));
