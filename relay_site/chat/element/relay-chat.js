// The <relay-chat> element: what a page can set, and the events that it gets. See docs/chat.md.

import { Api } from "./data/api.js";
import styles from "./styles.css";
import { translator } from "./texts.js";
import { Panel } from "./views/panel.js";

// A constructed stylesheet needs no permission from the page's Content-Security-Policy.
const sheet = new CSSStyleSheet();
sheet.replaceSync(styles);

const SETTINGS = ["getToken", "texts", "suggestions"];

class RelayChat extends HTMLElement {
  #settings = {};
  #api = null;
  #lifetime = null;

  static {
    for (const name of SETTINGS) {
      Object.defineProperty(this.prototype, name, {
        get() {
          return this.#settings[name];
        },
        set(value) {
          const before = this.#settings[name];
          this.#settings[name] = value;
          // A framework may set them at each render, which must not disturb the chat.
          if (name === "getToken") this.#checkUser();
          else if (JSON.stringify(value) !== JSON.stringify(before)) this.#restart();
        },
      });
    }
  }

  constructor() {
    super();
    this.attachShadow({ mode: "open" }).adoptedStyleSheets = [sheet];
    // What the page set before this script loaded would hide the setters.
    for (const name of SETTINGS.filter((each) => Object.hasOwn(this, each))) {
      this.#settings[name] = this[name];
      delete this[name];
    }
  }

  connectedCallback() {
    this.#restart();
  }

  disconnectedCallback() {
    this.#stop();
  }

  // The next request gets a new token, as it should once the user's claims have changed.
  renewToken() {
    this.#api?.forgetToken();
  }

  // The chat goes on only if `getToken` gives a token for the same user.
  #checkUser() {
    const api = this.#api;
    if (!this.getToken || !api?.owner) return this.#restart();
    api.forgetToken();
    api.grant().catch(() => this.#leave(api));
  }

  #leave(api) {
    if (api === this.#api) this.#restart();
  }

  #stop() {
    this.#lifetime?.abort();
    this.#api = null;
    this.shadowRoot.replaceChildren();
  }

  #restart() {
    this.#stop();
    const { signal } = (this.#lifetime = new AbortController());
    queueMicrotask(() => {
      if (!signal.aborted && this.isConnected && this.getToken) this.#start(signal);
    });
  }

  #start(signal) {
    const server = this.getAttribute("server")?.replace(/\/?$/, "/");
    const base = server ? new URL(server, location.href) : new URL(".", import.meta.url);
    const api = (this.#api = new Api(base, () => this.getToken(), () => this.#leave(api)));
    const panel = new Panel({
      api,
      signal,
      name: `relay-chat ${base} ${this.id}`,
      t: translator(this.texts),
      suggestions: this.suggestions ?? [],
      onlyRun: this.getAttribute("run"),
      takesFocus: this.hasAttribute("autofocus"),
      runTool: (call) => this.onToolCall?.(call) ?? this.#withoutResult(call),
      emit: (type, detail) => this.dispatchEvent(new CustomEvent(type, { detail, bubbles: true })),
    });
    this.shadowRoot.replaceChildren(panel.node);
  }

  #withoutResult({ name }) {
    if (!this.onToolCall) throw new Error(`This page cannot run ${name}.`);
    return null;
  }
}

if (!customElements.get("relay-chat")) customElements.define("relay-chat", RelayChat);
