// Where the user writes. What they wrote outlasts a reload, and comes back if it cannot be sent.

import { h, hasFocus, iconButton, isEnter } from "./dom.js";
import { Attachments } from "./files.js";

// On a touch screen, Enter starts a new line, since there is no Shift+Enter.
export const sends = (event) => isEnter(event) && !matchMedia("(pointer: coarse)").matches;

export function growingField(properties) {
  const field = h("textarea", { rows: 1, dir: "auto", ...properties });
  field.fit = () => {
    field.style.height = "auto";
    if (field.value && field.scrollHeight) field.style.height = `${field.scrollHeight}px`;
  };
  field.addEventListener("input", field.fit);
  return field;
}

export class Composer {
  #context;
  #field;
  #send;
  #stop;
  #isSubmitting = false;

  constructor(context) {
    const { t, attempt, conversation } = (this.#context = context);
    this.attachments = new Attachments(context, () => this.#changed());
    this.#field = growingField({
      ariaLabel: t("message"),
      placeholder: t("placeholder"),
      oninput: () => this.#changed(),
      onkeydown: (event) => {
        if (!sends(event)) return;
        event.preventDefault();
        this.#submit();
      },
      onpaste: (event) => {
        // Office programs put a picture of copied text beside the text itself.
        const { files, types } = event.clipboardData;
        if (!files.length || types.includes("text/rtf") || (types.includes("text/html") && types.includes("text/plain"))) return;
        event.preventDefault();
        this.attachments.add(files);
      },
    });
    const picker = h("input", { type: "file", multiple: true, hidden: true });
    picker.onchange = () => {
      this.attachments.add(picker.files);
      picker.value = "";
    };
    this.#send = iconButton("up", t("send"), () => this.#submit(), ".primary");
    this.#stop = iconButton("stop", t("stop"), () => attempt(() => conversation.stop()), ".stop");
    const row = h(".row", {}, iconButton("plus", t("attach"), () => picker.click()), this.#field, this.#stop, this.#send);
    this.node = h(".composer", { part: "composer" }, this.attachments.node, row, picker);
    this.#restore(context.storage.get(this.#draftName) ?? { prompt: "", files: [] });
  }

  get #draftName() {
    return `draft ${this.#context.conversation.session}`;
  }

  focus() {
    this.#field.focus({ preventScroll: true });
  }

  show() {
    const { isAnswering } = this.#context.conversation;
    const isEmpty = !this.#field.value.trim() && !this.attachments.count;
    const focused = [this.#send, this.#stop].find(hasFocus);
    Object.assign(this.#send, { hidden: isAnswering && isEmpty, ariaDisabled: isEmpty });
    this.#stop.hidden = !isAnswering;
    if (focused?.hidden) this.#context.restoreFocus();
  }

  // Sends a message, and puts it back here if that fails.
  async send(message) {
    const { attempt, conversation } = this.#context;
    if (await attempt(() => conversation.send(message))) return;
    const prompt = [message.prompt, this.#field.value].filter(Boolean).join("\n\n");
    this.#restore({ prompt, files: [...message.files, ...this.attachments.files] });
  }

  async #submit() {
    const { t, warn } = this.#context;
    if (this.#isSubmitting) return;
    this.#isSubmitting = true;
    const areStored = !this.attachments.count || (await this.attachments.areStored());
    this.#isSubmitting = false;
    if (!areStored) return warn(t("filesNotReady"));
    const message = { prompt: this.#field.value.trim(), files: this.attachments.files };
    if (!message.prompt && !message.files.length) return;
    this.#restore({ prompt: "", files: [] });
    await this.send(message);
  }

  #restore({ prompt, files }) {
    this.#field.value = prompt;
    this.attachments.files = files;
    requestAnimationFrame(this.#field.fit);
    this.#changed();
  }

  #changed() {
    const draft = { prompt: this.#field.value, files: this.attachments.files };
    this.#context.storage.set(this.#draftName, draft.prompt || draft.files.length ? draft : null);
    this.show();
  }
}
