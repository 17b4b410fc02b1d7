// A user's message and the answer to it.

import { CallView } from "./call.js";
import { growingField, sends } from "./composer.js";
import { arrange, button, copyButton, fill, h, icon, iconButton, isEscape } from "./dom.js";
import { Feedback } from "./feedback.js";
import { Attachments, sentFile } from "./files.js";
import { Markdown } from "./markdown.js";

const ENDINGS = { cancelled: "stopped", length: "cutShort", content_filter: "filtered" };
const MAX_SPOKEN = 1000;

export class TurnView {
  #context;
  #turn;
  #onNews;
  #views = new WeakMap();
  #question = h(".question");
  #parts = h(".parts");
  #progress = h("p.progress");
  #end = h(".end");
  #slot = h("slot");
  #feedback;
  #isQueued = false;
  #restUntil = 0;

  // `onNews` is called when the answer ends, or when it comes to need the user's confirmation.
  constructor(context, turn, onNews) {
    [this.#context, this.#turn, this.#onNews] = [context, turn, onNews];
    this.#feedback = new Feedback(context, turn);
    const speaker = (name) => h("h2.unseen", {}, context.t(name));
    const answer = h(".answer", { part: "answer" }, this.#parts, this.#progress, this.#end, this.#slot);
    this.node = h(".turn", {}, speaker("you"), this.#question, speaker("title"), answer);
    this.#showQuestion();
    this.#show(false);
    turn.addEventListener("change", () => this.#queue());
  }

  // It draws at most once a frame, and less often if one huge block makes drawing slow.
  #queue() {
    if (this.#isQueued) return;
    this.#isQueued = true;
    const draw = (now) => {
      if (now < this.#restUntil) return requestAnimationFrame(draw);
      this.#isQueued = false;
      const start = performance.now();
      this.#show(true);
      this.#restUntil = start + 5 * (performance.now() - start);
    };
    requestAnimationFrame(draw);
  }

  #show(isLive) {
    const { t, announce } = this.#context;
    const { id, parts, ending, isAnswering, isReconnecting } = this.#turn;
    const didAsk = this.#asks;
    arrange(this.#parts, parts.map((part) => this.#draw(part, Boolean(ending) || part !== parts.at(-1))));
    const isThinking = isAnswering && parts.at(-1)?.text === undefined && this.#turn.calls.every((call) => call.outcome);
    const progress = isReconnecting ? t("reconnecting") : isThinking ? t("thinking") : "";
    if (progress !== this.#progress.textContent) {
      this.#progress.textContent = progress;
      if (isReconnecting) announce(progress);
    }
    if (isLive && !didAsk && this.#asks) this.#onNews();
    if (this.#slot.name !== (id || "none")) this.#slot.name = id || "none";
    this.#feedback.show();
    if (!ending || this.#end.firstChild) return;
    this.#showEnd(ending);
    // A screen reader hears the answer once it is whole, and not word by word.
    const spoken = [...this.node.querySelectorAll(".markdown, .end > p")].map((node) => node.textContent).join(" ");
    if (!isLive) return;
    announce(spoken.slice(0, MAX_SPOKEN));
    this.#onNews();
  }

  get #asks() {
    return Boolean(this.#parts.querySelector(".card.confirm"));
  }

  #draw(part, isComplete) {
    if (!this.#views.has(part)) {
      this.#views.set(part, part.id ? new CallView(this.#context, this.#turn, part) : new Markdown(this.#context));
    }
    const view = this.#views.get(part);
    view.show(part.text, isComplete);
    return view.node;
  }

  #showEnd({ reason, error }) {
    const { t, announce, onlyRun } = this.#context;
    const { sources, text, prompt, files } = this.#turn;
    const again = () => this.#replace(prompt, files);
    const source = ([name, places]) =>
      h("li", {}, icon("file"), h("bdi", {}, String(name)), places.size > 0 && h("bdi.places", {}, [...places].join(", ")));
    const actions = [
      text && copyButton(t, () => text, announce),
      ...this.#feedback.thumbs,
      iconButton("redo", t("regenerate"), again, ".last-only"),
    ];
    fill(
      this.#end,
      sources.size > 0 && h("ul.sources", { ariaLabel: t("sources"), part: "sources" }, [...sources].map(source)),
      ENDINGS[reason] && h("p.note", {}, t(ENDINGS[reason])),
      error && h("p.alert", {}, icon("alert"), h("bdi", {}, t.error(error)), !onlyRun && button(".plain.last-only", again, t("retry"))),
      !error && !onlyRun && [h(".actions", {}, actions), this.#feedback.form],
    );
  }

  #showQuestion() {
    const { t, announce, onlyRun } = this.#context;
    const { prompt, files } = this.#turn;
    const edit = iconButton("edit", t("edit"), () => this.#turn.id && this.#showEditor());
    fill(
      this.#question,
      files.length > 0 && h(".files", {}, files.map((file) => sentFile(this.#context, file))),
      prompt && h("p.bubble", { dir: "auto", part: "question" }, prompt),
      !onlyRun && h(".actions", {}, prompt && copyButton(t, () => prompt, announce), edit),
    );
    return edit;
  }

  #showEditor() {
    const { t } = this.#context;
    const close = () => this.#showQuestion().focus();
    const attachments = new Attachments({ ...this.#context, restoreFocus: () => field.focus() }, () => {});
    attachments.files = this.#turn.files;
    const send = () => (field.value.trim() || attachments.count) && this.#replace(field.value.trim(), attachments.files);
    const field = growingField({ value: this.#turn.prompt, ariaLabel: t("editing") });
    field.onkeydown = (event) => {
      if (isEscape(event)) close();
      if (!sends(event)) return;
      event.preventDefault();
      send();
    };
    const buttons = h(".buttons", {}, button(".plain", close, t("cancel")), button(".primary", send, t("send")));
    fill(this.#question, h(".editor", {}, attachments.node, field, h(".footer", {}, h("p", {}, t("editWarning")), buttons)));
    field.fit();
    field.focus();
  }

  // If this fails, the turn comes back with its editor still open.
  #replace(prompt, files) {
    const { attempt, conversation, restoreFocus } = this.#context;
    if (!conversation.turns.includes(this.#turn)) return;
    attempt(() => conversation.send({ prompt, files, replaces: this.#turn.id }));
    restoreFocus();
  }
}
