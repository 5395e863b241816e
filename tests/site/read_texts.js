// Reads [kind, text, format] rows on stdin, and prints what the converter reads in each text, or why it refuses.
const fs = require("node:fs");
const { Format, InputError, exactText, parseNumber, readList, readValue } = require("./load_converter.js");

const READERS = {
  list: (text) => readList(text).map((item) => exactText(parseNumber(item))).join(" "),
  value: (text) => exactText(parseNumber(readValue(text))),
  code(text, entry) {
    const format = new Format(entry);
    const { code, base } = format.parseCode(text);
    return `a ${base} code ${format.hex(code)}`;
  },
};

function answer([kind, ...given]) {
  try {
    return READERS[kind](...given);
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    return { message: error.message, choices: error.choices.map(([, changes]) => changes.values) };
  }
}

console.log(JSON.stringify(JSON.parse(fs.readFileSync(0)).map(answer)));
