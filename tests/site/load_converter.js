// Loads the converter's engine into Node the way a page does: as classic scripts in one scope.
const fs = require("node:fs");
const path = require("node:path");
const vm = require("node:vm");

const folder = path.join(__dirname, "..", "..", "site", "docs", "assets", "converter");
const scripts = ["number", "format", "codes", "rounding", "blocks", "integers", "labels", "pasted"];
const source = scripts.map((name) => fs.readFileSync(`${folder}/${name}.js`));
const names = `InputError, parseNumber, exactText, shortText, Format, encode, explain, BlockFormat, quantize, dequantize,
  IntegerFormat, parseCode, readRows, readValue`;
module.exports = vm.runInThisContext(`${source.join("\n")}; ({ ${names} })`);
