// Finds the numbers in what people paste: a printed tensor, a C array, a column of a spreadsheet.
"use strict";

// Only what is known to hold no value is dropped. Anything else is left to be refused as no number.
const KEYWORD = /\b(dtype|device|grad_fn|requires_grad|shape|size|weak_type)\s*=\s*(\([^()]*\)|<[^<>]*>|[^\s,)]+)/g;
const PRINTED_FRAME = /^\s*(out\[\d+\]:\s*)?(parameter containing:|<tf\.tensor:[\s,]*numpy=)?|(?<=[\d)])>\s*$/gi;
const DECLARATION = /^\s*[a-z_][\w\s:<>,*[\]]*=/i;
const MODULE = /\b(np|numpy|jnp|jax|torch|tf|mx|math|ml_dtypes)\.(?=[a-z])/gi;
const WRAPPER = /\b(tensor|(as|device)?array|list|half|double|float)(?=\()|\bb?float\d\w*|\bvec!(?=\[)/gi;
const QUOTE = /(?<!\d)["']|["'](?!\d)/g;
const C_SUFFIX = /^([+\-−]?(?:[\d.]+(?:e[+-]?\d+)?|0x[\da-f.]+p[+-]?\d+))[fl]$/i;

const ACCOUNTING_NEGATIVE = /(?<!\w)\((\d+|\d{1,3}(,\d{3})+)(\.\d+)?\)/;
const BRACKET = /[[({]/;
const QUOTED_COMMA = /["'][+\-−]?[\d.]+,\d/;
// 100 200 is a list. With a fraction behind it, or a typesetter's space, it may be one number.
const SPACED_GROUPS = /^[+\-−]?[1-9]\d{0,2}(( \d{3})+[.,]\d+|([\u00a0\u2009\u202f]\d{3})+([.,]\d+)?)$/;

const READINGS = {
  "decimal commas": {
    fits: /^[+\-−]?(\d*|[1-9]\d{0,2}([.\s]\d{3})+)(,\d+)?(e[+-]?\d+)?$/i,
    rewrite: (word) => word.replace(/[.\s]/g, "").replace(",", "."),
  },
  "thousands separators": {
    fits: /^[+\-−]?(\d*|[1-9]\d{0,2}([,\s]\d{3})+|[1-9]\d?(,\d\d)+,\d{3}(?=\.))(\.\d*)?(e[+-]?\d+)?$/i,
    rewrite: (word) => word.replace(/[,\s]/g, ""),
  },
};

/** The stretches of text that may each be one number. They can still hold commas and spaces. */
function wordsIn(text) {
  const withoutKeywords = text.replace(KEYWORD, "");
  const [negative] = ACCOUNTING_NEGATIVE.exec(withoutKeywords) ?? [];
  if (negative) {
    throw new InputError(`In a spreadsheet, ${quoted(negative)} is negative. Write it with a minus, or without brackets.`);
  }
  return [PRINTED_FRAME, DECLARATION, MODULE, WRAPPER]
    .reduce((rest, pattern) => rest.replace(pattern, ""), withoutKeywords)
    .replace(QUOTE, "\t")
    .split(/[\t\n;()[\]{}≈~]/)
    .map((cell) => cell.trim())
    .flatMap((cell) => (SPACED_GROUPS.test(cell) ? cell : cell.split(/\s/)))
    .map((word) => word.replace(/,$/, ""))
    .filter(Boolean);
}

function itemsIn(words) {
  return words.flatMap((word) => word.split(/[,\s]/)).filter(Boolean).map((item) => item.replace(C_SUFFIX, "$1"));
}

/** The text of the one number in `tensor(0.5)` or `0.5f`. Any other text stays as it is. */
function readValue(text) {
  requireShort("number", text);
  const words = wordsIn(text);
  const items = itemsIn(words);
  return items.length === 1 && !words.some(isDoubtful) ? items[0] : text;
}

/** The text of each number in a list. */
function readList(text) {
  requireShort("list", text);
  if (/\.\.\.|…/.test(text)) {
    throw new InputError("The dots stand for values that were not printed. Paste them all, as .tolist() prints them.");
  }
  const words = wordsIn(text);
  const isFromProgram = BRACKET.test(text) && !QUOTED_COMMA.test(text);
  if (!isFromProgram && words.some(isDoubtful)) throw ambiguity(words);
  return itemsIn(words);
}

/** 2,9 is two numbers in a CSV file, and one in much of the world. In 1,2,3 the commas can only separate. */
function isDoubtful(word) {
  return /[,\s]/.test(word) && Object.values(READINGS).some(({ fits }) => fits.test(word));
}

function ambiguity(words) {
  const choice = (label, items) => [`${label}: ${quoted(items.join(", "))}`, { values: items.join(", ") }];
  const punctuated = words.filter((word) => /[.,\s]/.test(word));
  const choices = Object.entries(READINGS)
    .filter(([, { fits }]) => punctuated.every((word) => fits.test(word)))
    .map(([name, { rewrite }]) => choice(`With ${name}`, words.map(rewrite)));
  const doubtful = words.find(isDoubtful);
  return new InputError(
    `The ${doubtful.includes(",") ? "comma" : "space"} in ${quoted(doubtful)} is ambiguous: it may be part of one number, `
      + "or separate two. Choose a reading.",
    [...choices, choice("As separate values", itemsIn(words))],
  );
}
