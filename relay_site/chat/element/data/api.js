// Requests to Relay with a client token, which is renewed when Relay says that it has expired.

import { parse } from "./json.js";

const REPLY_SECONDS = 30;

export class ChatError extends Error {
  // A status of 0 means that no reply came, so the request may or may not have taken effect.
  constructor(code, message = "", status = 0, seconds = undefined) {
    super(message);
    Object.assign(this, { code, status, seconds });
  }

  get isTemporary() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

export class Api {
  #base;
  #getToken;
  #grant = null;
  onGrant = () => {};

  constructor(base, getToken) {
    this.#base = base;
    this.#getToken = getToken;
  }

  // What `POST /v1/client-tokens` answered. Requests that ask together share one token.
  grant() {
    return (this.#grant ??= this.#fetchGrant().catch((error) => {
      this.#grant = null;
      if (error instanceof ChatError) throw error;
      console.error("<relay-chat> could not get a token.", error);
      throw new ChatError(navigator.onLine ? "no_token" : "offline");
    }));
  }

  forgetToken() {
    this.#grant = null;
  }

  async #fetchGrant() {
    let grant = await this.#getToken();
    if (grant instanceof Response) {
      if (!grant.ok) throw await errorOf(grant, "no_token");
      grant = await grant.json();
    }
    if (!grant?.token?.startsWith("rlc_") || !grant.session_id) {
      throw new TypeError("getToken must return the whole reply of POST /v1/client-tokens.");
    }
    this.onGrant(grant);
    return grant;
  }

  async json(method, path, body) {
    const response = await this.request(method, path, { body });
    const text = await response.text().catch(unreachable);
    return text ? parse(text) : null;
  }

  request(method, path, { body, headers, signal } = {}) {
    return this.#authorized(async (Authorization) => {
      const late = new AbortController();
      const timer = setTimeout(() => late.abort(), REPLY_SECONDS * 1000);
      return fetch(this.#url(path), {
        method,
        headers: { Authorization, ...(body && { "Content-Type": "application/json" }), ...headers },
        body: body && JSON.stringify(body),
        signal: AbortSignal.any([late.signal, signal].filter(Boolean)),
        credentials: "omit",
        cache: "no-store",
      }).finally(() => clearTimeout(timer));
    });
  }

  // Only XMLHttpRequest reports an upload's progress.
  async upload(file, onProgress, signal) {
    const body = new FormData();
    body.set("file", file);
    const send = (authorization) =>
      new Promise((resolve, reject) => {
        signal.throwIfAborted();
        const request = new XMLHttpRequest();
        request.open("POST", this.#url("files"));
        request.setRequestHeader("Authorization", authorization);
        request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
        request.onload = () => resolve(new Response(request.response, { status: request.status }));
        request.onerror = request.onabort = reject;
        signal.addEventListener("abort", () => request.abort());
        request.send(body);
      });
    return (await this.#authorized(send)).json();
  }

  async #authorized(send, mayRenew = true) {
    const grant = this.grant();
    const response = await send(`Bearer ${(await grant).token}`).catch(unreachable);
    if (response.ok) return response;
    if (response.status !== 401 || !mayRenew) throw await errorOf(response, "unavailable");
    if (this.#grant === grant) this.forgetToken();
    return this.#authorized(send, false);
  }

  #url(path) {
    return new URL(`v1/${path}`, this.#base);
  }
}

function unreachable() {
  throw new ChatError("offline");
}

// A reply that is not Relay's, such as a proxy's error page, gets the code `otherwise`.
async function errorOf(response, otherwise) {
  const { error } = (await response.json().catch(() => null)) ?? {};
  const seconds = Number(response.headers.get("Retry-After")) || undefined;
  const code = response.status === 413 ? "body_too_large" : error?.message ? error.code : otherwise;
  return new ChatError(code, error?.message, response.status, seconds);
}

// Resolves after the time, or as soon as one of the [target, event name] pairs fires.
export function pause(seconds, ...wakers) {
  const over = new AbortController();
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, seconds * 1000);
    over.signal.onabort = () => clearTimeout(timer);
    for (const [target, type] of wakers) target.addEventListener(type, resolve, { signal: over.signal });
  }).finally(() => over.abort());
}
