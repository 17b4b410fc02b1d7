// The whole chat: it signs the user in, opens a conversation, and keeps the views up to date.

import { Conversation } from "../data/conversation.js";
import { randomId, Storage } from "../data/storage.js";
import { Chats } from "./chats.js";
import { Composer } from "./composer.js";
import { button, fill, h, icon, iconButton } from "./dom.js";
import { Thread } from "./thread.js";

export class Panel {
  #context;
  #conversation = null;
  #composer = null;
  #chats = null;
  #header = h(".header", { part: "header" });
  #title = h("bdi.title");
  #body = h(".body");
  #alert = h(".alerts", { role: "alert" });
  #spoken = h(".unseen", { role: "status" });

  constructor(options) {
    const { name, signal, t, onlyRun } = options;
    const tabs = new BroadcastChannel(name);
    this.#context = {
      ...options,
      attempt: (work) => this.#attempt(work),
      warn: (text) => this.#warn(text),
      announce: (text) => fill(this.#spoken, h("p", {}, text)),
      // On a touch screen, focus in the field would bring up the keyboard.
      restoreFocus: () => (matchMedia("(pointer: coarse)").matches || onlyRun ? this.#body.querySelector(".scroller") : this.#composer).focus(),
      tellOtherTabs: () => {
        if (!signal.aborted) tabs.postMessage(null);
      },
    };
    this.main = h(".main", {}, this.#header, fill(this.#body, h(".thread"), h(".bottom", {}, this.#alert)));
    this.node = h(".root", {}, h(".panel", { part: "panel" }, this.main, h(".drop", {}, t("dropFiles")), this.#spoken));
    this.#header.hidden = Boolean(onlyRun);
    this.#showHeader();
    if (!onlyRun) this.#acceptDrops();
    // Outside the shadow root a key seems not to come from a field, and would set off shortcuts.
    for (const type of ["keydown", "keypress", "keyup"]) {
      this.node.addEventListener(type, (event) => {
        if (event.target.matches("input, textarea") && !event.ctrlKey && !event.metaKey) event.stopPropagation();
      });
    }
    const catchUp = () => document.hidden || this.#refresh().catch(() => {}); // The next one makes up for it.
    tabs.onmessage = catchUp;
    const reconnect = () => {
      fill(this.#alert);
      return this.#conversation?.isLoaded ? catchUp() : this.#load();
    };
    window.addEventListener("online", reconnect, { signal });
    document.addEventListener("visibilitychange", catchUp, { signal });
    signal.addEventListener("abort", () => tabs.close());
    this.#load();
  }

  #signIn({ all_sessions, session_id }) {
    const { api, name, onlyRun, takesFocus, restoreFocus } = this.#context;
    const storage = (this.#context.storage = new Storage(`${name} ${api.owner}`));
    this.#chats = all_sessions && !onlyRun ? this.#newChats() : null;
    if (this.#chats) this.main.before(this.#chats.node);
    this.#showHeader();
    this.#open((all_sessions && storage.get("open")) || session_id);
    if (takesFocus) restoreFocus();
  }

  #newChats() {
    return new Chats(this.#context, {
      open: (id) => this.#switchTo(id),
      deleted: (id) => {
        this.#context.storage.set(`draft ${id}`, null);
        if (id === this.#conversation.session) this.#switchTo();
      },
      close: () => this.#showChats(false),
      loaded: () => this.#showTitle(),
    });
  }

  #switchTo(id = randomId()) {
    this.#showChats(false);
    this.#open(id);
    this.#context.restoreFocus();
    this.#load();
  }

  #open(session) {
    const { storage, emit, onlyRun } = this.#context;
    this.#conversation?.close();
    const conversation = (this.#conversation = new Conversation(this.#context, session));
    const context = { ...this.#context, conversation };
    if (this.#chats) storage.set("open", session);
    const composer = (this.#composer = new Composer(context));
    const thread = new Thread(context, (prompt) => {
      composer.send({ prompt, files: [] });
      context.restoreFocus();
    });
    const listed = new WeakSet();
    conversation.addEventListener("change", () => {
      thread.show();
      composer.show();
    });
    conversation.addEventListener("turn", ({ detail: turn }) => {
      composer.show();
      if (!turn.id) return;
      // A new chat is in the list, and has a title, once its first message has been accepted.
      if (!listed.has(turn) && conversation.turns.at(-1) === turn) this.#chats?.load().catch(() => {});
      listed.add(turn);
      emit("relay-turn", detailOf(session, turn));
    });
    fill(this.#body, thread.node, h(".bottom", {}, fill(this.#alert), !onlyRun && composer.node));
    this.#chats?.show(session);
    this.#showTitle();
  }

  async #load() {
    try {
      fill(this.#alert);
      const grant = await this.#context.api.grant();
      if (this.#context.signal.aborted) return;
      if (!this.#conversation) this.#signIn(grant);
      const [conversation, composer] = [this.#conversation, this.#composer];
      const { unsent } = conversation;
      await this.#refresh();
      if (unsent && conversation.unsent && !this.#context.signal.aborted) composer.send(unsent);
    } catch (error) {
      const { t } = this.#context;
      this.#warn(t.error(error), button(".plain", () => this.#load(), t("retry")));
    }
  }

  #refresh() {
    return Promise.all([this.#conversation?.refresh(), this.#chats?.load()]);
  }

  // Does something that the user asked for, tells them if it fails, and returns whether it worked.
  async #attempt(work) {
    fill(this.#alert);
    try {
      await work();
      return true;
    } catch (error) {
      this.#warn(this.#context.t.error(error));
      if (error.status === 409) this.#refresh().catch(() => {});
      return false;
    }
  }

  #warn(text, action = iconButton("close", this.#context.t("dismiss"), () => this.#dismiss())) {
    this.#showChats(false);
    fill(this.#alert, h("p.alert", {}, icon("alert"), h("bdi", {}, text), action));
  }

  #dismiss() {
    fill(this.#alert);
    this.#context.restoreFocus();
  }

  #showHeader() {
    const { t } = this.#context;
    this.menu = this.#chats && iconButton("menu", t("chats"), () => this.#showChats(true), ".narrow-only");
    const start = this.#chats && iconButton("new", t("newChat"), () => this.#switchTo(), ".narrow-only");
    fill(this.#header, this.menu, this.#title, start);
    this.#showTitle();
  }

  #showTitle() {
    this.#title.textContent = this.#chats?.titleOf(this.#conversation?.session) || this.#context.t("title");
  }

  // In a narrow panel, the list takes the place of the conversation.
  #showChats(isShown) {
    if (this.node.classList.contains("listing") === isShown) return;
    this.node.classList.toggle("listing", isShown);
    (isShown ? this.#chats.first : this.menu).focus();
  }

  #acceptDrops() {
    const drag = (isOver) => (event) => {
      if (!this.#composer || !event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      this.node.classList.toggle("dropping", isOver);
      if (event.type === "drop") this.#composer.attachments.add(event.dataTransfer.files);
    };
    Object.assign(this.node, { ondragover: drag(true), ondragleave: drag(false), ondrop: drag(false) });
  }
}

function detailOf(sessionId, { id, ending, isWaiting, calls }) {
  const status = ending ? (ending.error ? "failed" : "done") : isWaiting ? "waiting" : "running";
  return { sessionId, runId: id, status, calls: calls.map(({ id, name, needs, outcome }) => ({ id, name, needs: [...needs], outcome })) };
}
