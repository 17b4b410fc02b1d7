// The <relay-chat> element: what a page can set, and the events that it gets. See docs/chat.md.

import { Api } from "./data/api.js";
import styles from "./styles.css";
import { translator } from "./texts.js";
import { Panel } from "./views/panel.js";

// A constructed stylesheet needs no permission from the page's Content-Security-Policy.
const sheet = new CSSStyleSheet();
sheet.replaceSync(styles);

// The chat starts again when one of these is set.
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
          this.#settings[name] = value;
          this.#restart();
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
    this.#lifetime?.abort();
  }

  // The next request gets a new token, as it should once the user's claims have changed.
  renewToken() {
    this.#api?.forgetToken();
  }

  #restart() {
    this.#lifetime?.abort();
    const { signal } = (this.#lifetime = new AbortController());
    queueMicrotask(() => {
      if (!signal.aborted && this.isConnected && this.getToken) this.#start(signal);
    });
  }

  #start(signal) {
    const server = this.getAttribute("server")?.replace(/\/?$/, "/");
    const base = server ? new URL(server, location.href) : new URL(".", import.meta.url);
    this.#api = new Api(base, this.getToken);
    const panel = new Panel({
      api: this.#api,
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
