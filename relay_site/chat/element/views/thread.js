// The scrolling list of turns. It follows the answer, unless the user has scrolled up.

import { arrange, button, fill, h, icon, iconButton } from "./dom.js";
import { TurnView } from "./turn.js";

const NEAR_END = 32;
const MIN_IN_VIEW = 100;

export class Thread {
  #context;
  #views = new WeakMap();
  #turns = h(".turns");
  #scroller;
  #welcome;
  #earlier;
  #latest;
  #news = h(".news");
  #unread = null; // The turn that the button in #news leads to.
  #follows = true;

  constructor(context, onSuggestion) {
    const { t, suggestions, signal } = (this.#context = context);
    this.#welcome = h(
      ".welcome",
      { part: "welcome" },
      h("span.badge", {}, icon("spark")),
      h("h2", {}, t("greeting")),
      t("intro") && h("p", {}, t("intro")),
      h(".suggestions", {}, suggestions.map((text) => button("", () => onSuggestion(text), h("bdi", {}, text), icon("up")))),
    );
    this.#earlier = button(".plain.earlier", () => this.#loadEarlier(), t("earlier"));
    this.#latest = Object.assign(iconButton("down", t("latest"), () => this.#follow(true), ".latest"), { hidden: true });
    const content = h(".content", {}, this.#welcome, this.#earlier, this.#turns);
    this.#scroller = h(".scroller", { tabIndex: 0, role: "region", ariaLabel: t("conversation") }, content);
    this.node = h(".thread", {}, this.#scroller, this.#news, this.#latest);
    this.#watchScrolling();
    const sizes = new ResizeObserver(() => this.#follow(this.#follows || this.#isAtEnd));
    for (const node of [content, this.#scroller]) sizes.observe(node);
    signal.addEventListener("abort", () => sizes.disconnect());
    this.show();
  }

  show() {
    const { turns, cursor, isLoaded } = this.#context.conversation;
    for (const turn of turns) if (!this.#views.has(turn)) this.#views.set(turn, new TurnView(this.#context, turn, () => this.#pointTo(turn)));
    arrange(this.#turns, turns.map((turn) => this.#views.get(turn).node));
    this.#welcome.hidden = !isLoaded || turns.length > 0;
    this.#earlier.hidden = !cursor;
    if (turns.at(-1)?.id === "") this.#follow(true); // The user has just sent it.
  }

  // Staff may decide long after the user has moved on, and the answer then appears out of view.
  #pointTo(turn) {
    const { t, conversation } = this.#context;
    const { node } = this.#views.get(turn);
    if (!this.#isAbove(node) || turn === conversation.turns.at(-1)) return;
    const go = () => {
      fill(this.#news);
      this.#follow(false);
      this.#scroller.scrollTop = node.offsetTop;
      Object.assign(node, { tabIndex: -1 }).focus({ preventScroll: true });
    };
    this.#unread = node;
    fill(this.#news, button(".primary", go, icon("up"), t("news")));
  }

  #isAbove(node) {
    return node.isConnected && node.offsetTop + node.offsetHeight < this.#scroller.scrollTop + MIN_IN_VIEW;
  }

  get #isAtEnd() {
    const { scrollHeight, scrollTop, clientHeight } = this.#scroller;
    return scrollHeight - scrollTop - clientHeight < 2;
  }

  #watchScrolling() {
    let lastTop = 0;
    this.#scroller.onscroll = () => {
      const { scrollHeight, scrollTop, clientHeight } = this.#scroller;
      // Content that shrinks also moves the view up, but leaves it at the end.
      if (scrollTop < lastTop && !this.#isAtEnd) this.#follow(false);
      else if (scrollTop > lastTop && scrollHeight - scrollTop - clientHeight < NEAR_END) this.#follow(true);
      lastTop = this.#scroller.scrollTop;
      if (this.#news.firstChild && !this.#isAbove(this.#unread)) fill(this.#news);
    };
    // What the user unfolds should stay in view.
    this.#scroller.onclick = ({ target }) => {
      if (target.closest("summary")) this.#follows = false;
    };
  }

  #follow(follows) {
    this.#follows = this.#latest.hidden = follows;
    if (follows) this.#scroller.scrollTop = this.#scroller.scrollHeight;
  }

  async #loadEarlier() {
    const fromEnd = this.#scroller.scrollHeight - this.#scroller.scrollTop;
    await this.#context.attempt(() => this.#context.conversation.loadEarlier());
    this.#scroller.scrollTop = this.#scroller.scrollHeight - fromEnd;
    this.#scroller.focus({ preventScroll: true });
  }
}
