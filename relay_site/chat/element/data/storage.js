// What outlasts a reload of this tab: the open chat, drafts, and a message that is on its way.

export class Storage {
  #prefix;
  #unsaved = new Map(); // Browsers refuse storage when it is full, and to some framed pages.

  constructor(prefix) {
    this.#prefix = prefix;
  }

  get(name) {
    if (this.#unsaved.has(name)) return this.#unsaved.get(name);
    try {
      return JSON.parse(sessionStorage.getItem(`${this.#prefix} ${name}`));
    } catch {
      return null;
    }
  }

  // A value of null removes the entry.
  set(name, value) {
    try {
      if (value === null) sessionStorage.removeItem(`${this.#prefix} ${name}`);
      else sessionStorage.setItem(`${this.#prefix} ${name}`, JSON.stringify(value));
      this.#unsaved.delete(name);
    } catch {
      this.#unsaved.set(name, value);
    }
  }
}

// `crypto.randomUUID` is missing from pages on plain HTTP.
export const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
