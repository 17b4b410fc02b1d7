// The turns of one chat, and all that a user can do to them. It fires "change" and "turn".

import { pause } from "./api.js";
import { answerClientCalls } from "./client-tools.js";
import { follow } from "./follow.js";
import { loadTurns } from "./history.js";
import { randomId } from "./storage.js";
import { Turn } from "./turn.js";

const SEND_ATTEMPTS = 3;

export class Conversation extends EventTarget {
  turns = [];
  cursor = null; // It leads to the turns before these.
  isLoaded = false;
  #context;
  #closing = new AbortController();
  #sending = Promise.resolve(); // It resolves once no message is on its way.
  #version = 0; // A page that was asked for before the last change may be out of date.

  constructor(context, session) {
    super();
    this.session = session;
    this.#context = { ...context, signal: AbortSignal.any([context.signal, this.#closing.signal]) };
  }

  get isAnswering() {
    return this.turns.some((turn) => turn.isAnswering);
  }

  // The message that was on its way when the page was left, if any.
  get unsent() {
    const sent = this.#context.storage.get(`sent ${this.session}`);
    return sent?.isOnItsWay ? sent.message : null;
  }

  close() {
    this.#closing.abort();
  }

  // Catches up with what other tabs and devices did. Turns that are shown stay as they are.
  async refresh() {
    await this.#sending;
    const version = this.#version;
    const page = await loadTurns(this.#context, this.session);
    if (version !== this.#version) return this.refresh();
    const first = this.turns.findIndex(({ id }) => id === page.turns[0]?.id);
    const older = this.turns.slice(0, Math.max(first, 0));
    if (!older.length) this.cursor = page.cursor;
    this.isLoaded = true;
    this.#show([...older, ...page.turns.map((turn) => this.#adopt(turn))]);
  }

  async loadEarlier() {
    const { cursor } = this;
    const page = await loadTurns(this.#context, this.session, cursor);
    if (cursor !== this.cursor) return;
    this.cursor = page.cursor;
    this.#show([...page.turns.map((turn) => this.#adopt(turn)), ...this.turns]);
  }

  // `message` has `prompt`, `files` and perhaps `replaces`. If this rejects, the chat is as before.
  send(message) {
    this.#version++;
    const sent = this.#sending.then(() => this.#send(message));
    this.#sending = sent.catch(() => {}).then(() => this.#version++);
    return sent;
  }

  async #send(message) {
    const { api, storage, signal, tellOtherTabs } = this.#context;
    // Until Relay has replied, the same message keeps its key, so that sending it again is safe.
    const [name, before] = [`sent ${this.session}`, this.turns];
    const earlier = storage.get(name);
    const key = JSON.stringify(earlier?.message) === JSON.stringify(message) ? earlier.key : randomId();
    storage.set(name, { message, key, isOnItsWay: true });
    const turn = this.#watch(new Turn(message.prompt, message.files));
    const replaced = before.findIndex(({ id }) => id === message.replaces);
    this.#show([...(replaced < 0 ? before : before.slice(0, replaced)), turn]);
    try {
      const reply = await this.#post(message, key);
      storage.set(name, null);
      const id = reply.response.headers.get("X-Run-Id");
      if (before.some((each) => each.id === id)) {
        reply.connection.abort(); // An earlier attempt did arrive, and is already shown.
        this.#show(before);
      } else {
        turn.change({ id });
        if (signal.aborted) reply.connection.abort();
        follow(api, turn, signal, reply);
      }
      tellOtherTabs();
    } catch (error) {
      storage.set(name, error.isTemporary ? { message, key } : null);
      this.#show(before);
      throw error;
    }
  }

  async #post({ prompt, files, replaces }, key) {
    const path = `sessions/${encodeURIComponent(this.session)}/messages`;
    const body = { prompt, attachments: files.map(({ id }) => id), replaces, stream: true };
    for (let attempt = 1; ; attempt++) {
      const connection = new AbortController();
      try {
        const options = { body, headers: { "Idempotency-Key": key }, signal: connection.signal };
        return { connection, response: await this.#context.api.request("POST", path, options) };
      } catch (error) {
        if (error.code !== "offline" || !navigator.onLine || attempt === SEND_ATTEMPTS) throw error;
        await pause(attempt / 2);
      }
    }
  }

  async stop() {
    await this.#sending;
    await Promise.all(this.turns.filter((turn) => turn.isAnswering).map((turn) => this.cancel(turn)));
  }

  cancel(turn) {
    return this.#answer(turn, "cancel");
  }

  // With the input that the user saw, Relay refuses the answer if a reviewer has changed it since.
  async confirm(turn, id, input, accept) {
    await this.#answer(turn, "confirm", { tool_call_id: id, accept, ...(accept && { input }) }).catch((error) => {
      if (error.code !== "already_decided") throw error;
    });
  }

  // A `feedback` of null takes it back.
  async rate(turn, feedback) {
    await this.#context.api.json(feedback ? "PUT" : "DELETE", `runs/${turn.id}/feedback`, feedback ?? undefined);
    this.#version++;
    turn.change({ feedback });
    this.#context.tellOtherTabs();
  }

  #answer(turn, action, body) {
    const request = this.#context.api.json("POST", `runs/${turn.id}/${action}`, body);
    return request.finally(() => turn.dispatchEvent(new Event("answered")));
  }

  // The turn to show for one that was loaded.
  #adopt(loaded) {
    const shown = this.turns.find(({ id }) => id === loaded.id);
    if (shown && !shown.ending?.error?.status) {
      if (JSON.stringify(shown.feedback) !== JSON.stringify(loaded.feedback)) shown.change({ feedback: loaded.feedback });
      return shown;
    }
    follow(this.#context.api, this.#watch(loaded), this.#context.signal);
    this.#report(loaded);
    return loaded;
  }

  #watch(turn) {
    turn.addEventListener("change", ({ detail }) => {
      if (detail.isText) return;
      answerClientCalls(this.#context, turn);
      this.#report(turn);
    });
    return turn;
  }

  #report(turn) {
    this.dispatchEvent(new CustomEvent("turn", { detail: turn }));
  }

  #show(turns) {
    this.turns = turns;
    this.dispatchEvent(new Event("change"));
  }
}
