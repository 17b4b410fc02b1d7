// The user's past chats, which they can open, rename and delete.

import { button, fill, h, hasFocus, icon, iconButton, isEnter, isEscape } from "./dom.js";

const MAX_TITLE = 200;

export class Chats {
  #context;
  #actions;
  #list = h("ul");
  #more;
  #empty;
  #chats = [];
  #cursor = null;
  #loads = 0;
  #openId;

  // `actions` has `open(id)`, `deleted(id)`, `close()` and `loaded()`. With no id, `open` starts a chat.
  constructor(context, actions) {
    [this.#context, this.#actions] = [context, actions];
    const { t, attempt } = context;
    this.#more = Object.assign(button(".plain", () => attempt(() => this.load(this.#cursor)), t("moreChats")), { hidden: true });
    this.#empty = h("p.note", { hidden: true }, t("noChats"));
    this.first = button(".new", () => actions.open(), icon("new"), t("newChat"));
    const top = h(".top", {}, this.first, iconButton("close", t("close"), actions.close, ".narrow-only"));
    const list = h(".list", {}, h("p.caption", {}, t("chats")), this.#empty, this.#list, this.#more);
    // Each chat has three tab stops, and they all come before the message field.
    const skip = button(".plain.skip", context.restoreFocus, t("skipChats"));
    this.node = h("nav.chats", { ariaLabel: t("chats"), part: "chats" }, skip, top, list);
    this.node.onkeydown = (event) => void (isEscape(event) && actions.close());
  }

  titleOf(id) {
    return this.#chats.find((chat) => chat.id === id)?.title;
  }

  async load(cursor) {
    const load = ++this.#loads;
    const page = await this.#context.api.json("GET", `sessions?${new URLSearchParams(cursor ? { cursor } : {})}`);
    if (load !== this.#loads) return;
    [this.#chats, this.#cursor] = [[...(cursor ? this.#chats : []), ...page.data], page.next_cursor];
    if (!this.#list.querySelector(".asking")) this.show(); // The user is renaming or deleting one.
    this.#actions.loaded();
  }

  show(openId = this.#openId) {
    this.#openId = openId;
    const focused = [...this.#list.children].find(hasFocus)?.chat.id;
    fill(this.#list, this.#chats.map((chat) => this.#showRow(h("li", { chat }))));
    [this.#more.hidden, this.#empty.hidden] = [!this.#cursor, this.#chats.length > 0];
    if (focused) ([...this.#list.children].find(({ chat }) => chat.id === focused)?.firstChild ?? this.first).focus();
  }

  #showRow(row) {
    const { t } = this.#context;
    const { id, title } = row.chat;
    const open = button(".open", () => this.#actions.open(id), h("bdi", {}, title || t("untitled")));
    open.ariaCurrent = id === this.#openId;
    row.className = "";
    return fill(row, open, iconButton("edit", t("rename"), () => this.#rename(row)), iconButton("trash", t("delete"), () => this.#delete(row)));
  }

  #rename(row) {
    const { t } = this.#context;
    const save = () => this.#change(row, "PATCH", { title: field.value });
    const field = h("input", { value: row.chat.title, ariaLabel: t("chatName"), maxLength: MAX_TITLE, dir: "auto" });
    field.onkeydown = (event) => void (isEnter(event) && save());
    this.#ask(row, field, button(".primary", save, t("save")));
    field.focus();
    field.select();
  }

  #delete(row) {
    const { t } = this.#context;
    const erase = async () => (await this.#change(row, "DELETE")) && this.#actions.deleted(row.chat.id);
    this.#ask(row, h("p", { role: "alert" }, t("deleteQuestion", { title: row.chat.title || t("untitled") })), button(".primary.danger", erase, t("delete"))).focus();
  }

  // Turns the row into a small form, and returns its Cancel button.
  #ask(row, subject, yes) {
    const back = () => this.#showRow(row).firstChild.focus();
    const cancel = button(".plain", back, this.#context.t("cancel"));
    const form = h("", {}, subject, h(".buttons", {}, cancel, yes));
    form.onkeydown = (event) => {
      if (!isEscape(event)) return;
      event.stopPropagation();
      back();
    };
    fill(row, form).className = "asking";
    return cancel;
  }

  #change(row, method, body) {
    const { api, attempt, tellOtherTabs } = this.#context;
    return attempt(async () => {
      await api.json(method, `sessions/${encodeURIComponent(row.chat.id)}`, body);
      row.className = "";
      tellOtherTabs();
      await this.load();
    });
  }
}
