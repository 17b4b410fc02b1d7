// Shows a call's input so that no character is invisible and no value can pose as another field.

import { isExactNumber } from "../data/json.js";
import { h } from "./dom.js";

const INVISIBLE = String.raw`(?![ \n\t])[\p{C}\p{Z}\p{DI}\u2800\ufffc\u{1d159}]`;
const EMOJI = String.raw`[\p{ExtPict}\p{EMod}]`;
const JOINED_LETTER = String.raw`[\u0620-\u06d3\u0900-\u0dff]`; // of Arabic and the Indic scripts
// Where such characters are part of ordinary writing, and so cannot mislead.
const ORDINARY = [
  String.raw`(?<=${EMOJI})\ufe0f`,
  String.raw`(?<=${EMOJI}\ufe0f?)\u200d(?=${EMOJI})`,
  String.raw`(?<=${JOINED_LETTER})[\u200c\u200d](?=${JOINED_LETTER})`,
].join("|");
const HIDDEN = new RegExp(`((?:(?!${ORDINARY})${INVISIBLE})+)`, "u");
const MAX_NAMED = 8;

// The text as nodes, with a label in place of each run of hidden characters.
export function revealed(text) {
  return text.split(HIDDEN).map((piece, at) => {
    if (at % 2 === 0) return piece;
    const codes = [...piece].map((each) => `U+${each.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`);
    const more = codes.length > MAX_NAMED ? ` +${codes.length - MAX_NAMED}` : "";
    return h("mark", {}, codes.slice(0, MAX_NAMED).join(" ") + more);
  });
}

// "amount_usd" reads as "Amount USD". Any other kind of name is shown as code, so no two look alike.
export function label(name) {
  if (!/^[a-z][a-z0-9]*(_[a-z0-9]+)*$/.test(name)) return h("code", {}, revealed(name));
  return name.replaceAll("_", " ").replace(/\b(id|url|iban|usd|eur|gbp)\b|^./g, (letters) => letters.toUpperCase());
}

export function readable(value) {
  // Every digit of a number counts, but the ".0" of a whole one says nothing.
  if (isExactNumber(value)) return h("code.literal", {}, value.rawJSON.replace(/\.0$/, ""));
  if (typeof value === "string" && value.trim()) return h("span.value", { dir: "auto" }, revealed(value));
  if (!value || typeof value !== "object" || !Object.keys(value).length) {
    return h("code.literal", {}, revealed(JSON.stringify(value)));
  }
  if (Array.isArray(value)) return h("ol.items", {}, value.map((item) => h("li", {}, readable(item))));
  const rows = Object.entries(value).map(([name, item]) => h("", {}, h("dt", {}, label(name)), h("dd", {}, readable(item))));
  return h("dl.fields", {}, rows);
}
