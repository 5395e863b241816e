// Reads [entry, recipe, groups] rows on stdin, and prints the fields and the values of each group.
const fs = require("node:fs");
const { IntegerFormat } = require("./load_converter.js");

const summary = ({ fields, lanes }) => [fields.map(([, value]) => value), lanes.map((lane) => lane.value)];
const rows = JSON.parse(fs.readFileSync(0));
console.log(JSON.stringify(rows.map(([entry, rule, groups]) => new IntegerFormat(entry).quantize(groups, rule).map(summary))));
