// A tool call: a line that tells how it is going, or a card while it waits for a person.

import { button, fill, h, hasFocus, icon } from "./dom.js";
import { label, readable, revealed } from "./legible.js";

const ICONS = { running: "spinner", done: "check", failed: "alert", unknown: "alert", expired: "clock" };
const MAX_SHOWN = 20_000;

export class CallView {
  #context;
  #turn;
  #call;
  #body = h("");
  #drawn = "";

  constructor(context, turn, call) {
    [this.#context, this.#turn, this.#call] = [context, turn, call];
    this.node = h(".call", { part: "call" }, this.#body, h("slot", { name: call.id }));
  }

  show() {
    const { needs, outcome, input, output } = this.#call;
    const state = outcome ?? (["confirm", "review"].includes(needs[0]) ? needs[0] : "running");
    if (this.#drawn.state === state && this.#drawn.input === input && this.#drawn.output === output) return;
    this.#drawn = { state, input, output };
    const [hadFocus, wasOpen] = [hasFocus(this.#body), this.#body.querySelector("details")?.open];
    fill(this.#body, state === "confirm" || state === "review" ? this.#card(state) : this.#line(state, wasOpen));
    if (hadFocus) this.#context.restoreFocus();
  }

  #line(state, open = Boolean(this.#context.onlyRun)) {
    const { t } = this.#context;
    const { id, name, input, output } = this.#call;
    const status = h("slot", { name: `${id}-status` }, h("span.status", {}, t(state)));
    const summary = h("summary", {}, icon(ICONS[state] ?? "close"), h("span.name", {}, label(name)), status, icon("chevron"));
    const section = (title, value) => {
      const text = JSON.stringify(value, null, 2);
      const shown = text.length > MAX_SHOWN ? `${text.slice(0, MAX_SHOWN)}…` : text;
      return [h("p.caption", {}, t(title)), h("pre", { tabIndex: 0, dir: "ltr" }, revealed(shown))];
    };
    const details = h(".details", {}, section("input", input ?? {}), output !== undefined && section("output", output));
    return h(`details.step.${state}`, { open }, summary, details);
  }

  #card(state) {
    const { t, announce, attempt, conversation } = this.#context;
    const { id, name, input, reason } = this.#call;
    const fields = Object.keys(input).length > 0 && readable(input);
    const title = t(`${state}Title`);
    const action = h(".action", {}, h("p.name", {}, label(name)), fields);
    const act = (classes, text, work) =>
      button(classes, async () => {
        if (card.ariaBusy) return;
        card.ariaBusy = "true";
        if (!(await attempt(work))) card.ariaBusy = null;
      }, t(text));
    const answer = (accept) => () => conversation.confirm(this.#turn, id, input, accept);
    const buttons =
      state === "confirm"
        ? [act(".plain", "decline", answer(false)), act(".primary", "confirm", answer(true))]
        : [act(".plain", "cancel", () => conversation.cancel(this.#turn))];
    const card = h(
      `.card.${state}`,
      { role: "group", ariaLabel: title, part: "card" },
      h("p.heading", {}, h("span.badge", {}, icon(state === "confirm" ? "shield" : "clock")), title),
      state === "confirm" && reason && h("p.warning", { dir: "auto" }, reason),
      action,
      action.querySelector("mark") && h("p.warning", {}, t("hiddenCharacters")),
      h(".footer", {}, h("p", {}, t(`${state}Note`)), h(".buttons", {}, buttons)),
    );
    announce(`${title} ${action.firstChild.textContent}. ${t(`${state}Note`)}`);
    return card;
  }
}
