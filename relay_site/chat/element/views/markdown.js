// Draws Markdown as it streams in. Blocks that are complete are drawn once, and then left alone.

import DOMPurify from "dompurify";
import { Marked } from "marked";
import { copyButton, h, patch } from "./dom.js";

const ALLOWED = {
  ALLOWED_TAGS: "a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre strong table tbody td th thead tr ul".split(" "),
  ALLOWED_ATTR: ["align", "href", "lang", "start"],
  ALLOW_ARIA_ATTR: false,
  ALLOW_DATA_ATTR: false,
  RETURN_DOM_FRAGMENT: true,
};
const PROTOCOLS = ["https:", "http:", "mailto:"];
const MAIL_FIELDS = ["subject", "body"]; // Others can add a recipient whom the link does not show.
// By its number of characters, a table's cell stays on one line, or keeps a width that can be read.
const [SHORT_CELL, LONG_CELL] = [12, 30];

const escape = (text) => text.replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
const marked = new Marked({
  breaks: true,
  // HTML in an answer is text like any other.
  tokenizer: { html() {}, tag() {} },
  renderer: {
    checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
    code: ({ text, lang }) => `<pre lang="${escape(lang?.split(/\s/)[0] ?? "")}"><code>${escape(text)}</code></pre>`,
    // Fetching an image would send its address, and any data in that, to another host.
    image: ({ href, text }) => `<a href="${escape(href)}" lang="image">${escape(text)}</a>`,
  },
});

export class Markdown {
  node = h(".markdown");
  #context;
  #text = "";
  #isComplete = false;
  // The length of the text whose blocks are drawn for good, and the number of their nodes.
  #settled = { length: 0, nodes: 0 };

  constructor(context) {
    this.#context = context;
  }

  show(written, isComplete) {
    if (written === this.#text && isComplete === this.#isComplete) return;
    [this.#text, this.#isComplete] = [written, isComplete];
    // The whole text is read once more at its end, since a link's definition may come last.
    if (isComplete) this.#settled = { length: 0, nodes: 0 };
    const { length, nodes } = this.#settled;
    const text = written.replace(/\r\n?/g, "\n"); // The lexer would too, which would shift its blocks.
    const rest = text.slice(length);
    try {
      const blocks = marked.lexer(rest);
      // What comes next can still change the last block, or join it to the one before.
      const starts = blocks.flatMap(({ type }, at) => (type === "space" ? [] : at));
      const firstOpen = isComplete ? 0 : (starts.at(-2) ?? 0);
      const source = blocks.slice(firstOpen).map(({ raw }) => raw).join("");
      const closed = firstOpen && rest.endsWith(source) ? this.#draw(blocks.splice(0, firstOpen)) : [];
      patch(this.node, [...closed, ...this.#draw(blocks)], nodes);
      if (closed.length) this.#settled = { length: text.length - source.length, nodes: nodes + closed.length };
    } catch {
      patch(this.node, [h("p.value", {}, rest)], nodes); // It is nested too deeply.
    }
  }

  #draw(blocks) {
    const { t, announce } = this.#context;
    const fragment = DOMPurify.sanitize(marked.parser(blocks), ALLOWED);
    const all = (selector) => fragment.querySelectorAll(selector);
    for (const link of all("a")) link.replaceWith(honestLink(link, t));
    for (const block of fragment.children) block.dir = "auto";
    for (const heading of all("h1, h2, h3, h4, h5, h6")) heading.ariaLevel = Math.min(Number(heading.tagName[1]) + 2, 6);
    for (const cell of all("td")) {
      const { length } = cell.textContent;
      cell.className = length <= SHORT_CELL ? "short" : length >= LONG_CELL ? "long" : "";
    }
    for (const table of all("table")) {
      const scroller = h(".table", { tabIndex: 0, role: "group", ariaLabel: t("table") });
      table.replaceWith(scroller);
      scroller.append(table);
    }
    for (const pre of all("pre")) {
      const bar = h(".bar", {}, h("span", {}, pre.lang || t("code")), copyButton(t, () => pre.textContent, announce));
      const block = h(".code", { dir: "ltr" }, bar);
      pre.removeAttribute("lang");
      pre.replaceWith(block);
      block.append(Object.assign(pre, { tabIndex: 0 }));
    }
    return [...fragment.children];
  }
}

function isPlain(url) {
  if (!PROTOCOLS.includes(url.protocol) || url.username || url.password) return false;
  return url.protocol !== "mailto:" || [...url.searchParams.keys()].every((name) => MAIL_FIELDS.includes(name));
}

// A link says where it leads: unless its words are its address, its host follows them.
function honestLink(link, t) {
  const words = link.lang ? [[t("image"), link.textContent].filter(Boolean).join(": ")] : [...link.childNodes];
  const href = link.getAttribute("href");
  const url = URL.canParse(href) && new URL(href);
  if (!isPlain(url) || !words.length) return h("span", {}, words);
  const written = ["", "http://", "https://", "mailto:"].map((scheme) => scheme + link.textContent);
  const isAddress = written.some((address) => [address, `${address}/`].includes(url.href));
  const host = !isAddress && h("span.host", {}, ` ${url.host || url.pathname}`);
  const properties = { href: url.href, title: url.href, target: "_blank", rel: "noopener noreferrer nofollow" };
  return h("a", properties, h("bdi", {}, words), host);
}
