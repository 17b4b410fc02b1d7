// The two thumbs under an answer, and the comment that may follow one.

import { fill, h, iconButton, isEnter, isEscape } from "./dom.js";

const MAX_COMMENT = 4000;

export class Feedback {
  form = h("");
  #context;
  #turn;

  constructor(context, turn) {
    [this.#context, this.#turn] = [context, turn];
    this.thumbs = [
      iconButton("thumb", context.t("helpful"), () => this.#rate(1)),
      iconButton("thumb", context.t("unhelpful"), () => this.#rate(-1), ".turned"),
    ];
  }

  show() {
    [1, -1].forEach((rating, at) => (this.thumbs[at].ariaPressed = this.#turn.feedback?.rating === rating));
  }

  #save(feedback) {
    return this.#context.attempt(() => this.#context.conversation.rate(this.#turn, feedback));
  }

  async #rate(rating) {
    const isUndone = this.#turn.feedback?.rating === rating;
    if (await this.#save(isUndone ? null : { rating, comment: "" })) fill(this.form, !isUndone && this.#comment(rating));
  }

  #comment(rating) {
    const { t, announce } = this.#context;
    const close = (...instead) => {
      fill(this.form, ...instead);
      this.thumbs[rating > 0 ? 0 : 1].focus();
    };
    const send = async () => {
      if (!(await this.#save({ rating, comment: field.value.trim() }))) return;
      close(h("p.note", {}, t("thanks")));
      announce(t("thanks"));
    };
    const field = h("input", {
      ariaLabel: t("comment"),
      placeholder: t("comment"),
      maxLength: MAX_COMMENT,
      dir: "auto",
      onkeydown: (event) => (isEnter(event) ? send() : isEscape(event) ? close() : undefined),
    });
    return h(".comment", {}, field, iconButton("up", t("sendComment"), send, ".primary"), iconButton("close", t("close"), () => close()));
  }
}
