// Finds the numbers in what people paste: a printed tensor, a C array, a column of a spreadsheet.
"use strict";

// Only what is known to hold no value is dropped. Anything else is left to be refused as no number.
const KEYWORD = /\b(dtype|device|grad_fn|requires_grad|shape|size|weak_type)\s*=\s*(\([^()]*\)|<[^<>]*>|[^\s,)]+)/g;
const DECLARATION = /^\s*([a-z_][\w\s:<>,*[\]]*=|parameter containing:)/i;
const MODULE = /\b(np|numpy|jnp|jax|torch|tf|mx|math|ml_dtypes)\.(?=[a-z])/gi;
const WRAPPER = /\b(tensor|(as|device)?array|list|half|double|b?float(\d\w*)?)(?=\()|\bvec!(?=\[)/gi;
const QUOTE = /(?<!\d)["']|["'](?!\d)/g;
const C_SUFFIX = /^([+\-−]?(?:[\d.]+(?:e[+-]?\d+)?|0x[\da-f.]+p[+-]?\d+))[fl]$/i;
// A no-break space before three digits groups thousands, so it separates nothing.
const SPACE = /[^\S\u00a0\u202f]|(?<!\d)\s|\s(?!\d{3}\b)|;/;

const COMMA_READINGS = {
  "decimal commas": {
    fits: /^[+\-−]?(\d+|[1-9]\d{0,2}(\.\d{3})+),\d+(e[+-]?\d+)?$/i,
    rewrite: (word) => word.replaceAll(".", "").replace(",", "."),
  },
  "thousands separators": {
    fits: /^[+\-−]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/,
    rewrite: (word) => word.replaceAll(",", ""),
  },
};

/** The stretches of text between spaces. They may still hold commas. */
function wordsIn(text) {
  const negative = /(?<!\w)\((\d+|\d{1,3}(,\d{3})+)(\.\d+)?\)/.exec(text.replace(KEYWORD, ""));
  if (negative) {
    throw new InputError(`In a spreadsheet, ${quoted(negative[0])} is negative. Write it with a minus, or without brackets.`);
  }
  const bare = [KEYWORD, DECLARATION, MODULE, WRAPPER].reduce((rest, pattern) => rest.replace(pattern, ""), text);
  return bare
    .replace(QUOTE, " ")
    .replace(/[()[\]{}≈~]/g, " ")
    .split(SPACE)
    .map((word) => word.replace(/^,|,$/g, ""))
    .filter(Boolean);
}

function itemsIn(words) {
  return words.flatMap((word) => word.split(",")).filter(Boolean).map((item) => item.replace(C_SUFFIX, "$1"));
}

/** The text of the one number in `tensor(0.5)` or `0.5f`. Any other text stays as it is. */
function readValue(text) {
  requireShort("number", text);
  const items = itemsIn(wordsIn(text));
  return items.length === 1 ? items[0] : text;
}

/** The text of each number in a list. */
function readList(text) {
  requireShort("list", text);
  if (/\.\.\.|…/.test(text)) {
    throw new InputError("The dots stand for values that were not printed. Paste them all, as .tolist() prints them.");
  }
  const words = wordsIn(text);
  const isCode = /[[({]/.test(text) && !/["'][^"']*\d,\d/.test(text);
  if (!isCode) requireClearCommas(words);
  return itemsIn(words);
}

/** 2,9 is two numbers in a CSV file, and one in much of the world. In 1,2,3 the commas can only separate. */
function requireClearCommas(words) {
  const readings = Object.entries(COMMA_READINGS);
  const doubtful = words.filter((word) => word.includes(","));
  if (!doubtful.length || !doubtful.every((word) => readings.some(([, { fits }]) => fits.test(word)))) return;
  const choice = (label, items) => [`${label}: ${quoted(items.join(", "))}`, { values: items.join(", ") }];
  const choices = readings
    .filter(([, { fits }]) => doubtful.every((word) => fits.test(word)))
    .map(([name, { rewrite }]) => choice(`With ${name}`, words.map((word) => (word.includes(",") ? rewrite(word) : word))));
  throw new InputError(
    `The comma in ${quoted(doubtful[0])} is ambiguous: it may be part of one number, or separate two. Choose a reading.`,
    [...choices, choice("As separate values", itemsIn(words))],
  );
}
