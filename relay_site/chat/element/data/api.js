// Requests to Relay with a client token, which is renewed when Relay says that it has expired.
// An Api serves one user, so that nothing which they wrote is sent with the token of the next.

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
  owner = null; // The first token's user, or its one session.
  #base;
  #getToken;
  #onSignOut;
  #grant = null;
  #hasWorked = false;

  // `onSignOut` is called when the page's backend no longer gives tokens for the owner.
  constructor(base, getToken, onSignOut) {
    [this.#base, this.#getToken, this.#onSignOut] = [base, getToken, onSignOut];
  }

  // What `POST /v1/client-tokens` answered. Requests that ask together share one token.
  grant() {
    return (this.#grant ??= this.#fetchGrant().catch((error) => {
      this.#grant = null;
      // A chat that has never worked would only start again and again.
      if (this.#hasWorked && [401, 403].includes(error?.status)) this.#onSignOut();
      if (error instanceof ChatError) throw error;
      console.error("<relay-chat> could not get a token.", error);
      throw new ChatError(navigator.onLine ? "no_token" : "offline");
    }));
  }

  forgetToken() {
    this.#grant = null;
  }

  async #fetchGrant() {
    const tooLate = () => Promise.reject(new Error("getToken took too long."));
    let grant = await Promise.race([this.#getToken(), pause(REPLY_SECONDS).then(tooLate)]);
    if (grant instanceof Response) {
      if (!grant.ok) throw await errorOf(grant, "no_token");
      grant = await grant.json();
    }
    if (!grant?.token?.startsWith("rlc_") || !grant.session_id) {
      throw new TypeError("getToken must return the whole reply of POST /v1/client-tokens.");
    }
    const owner = grant.all_sessions ? `user ${grant.user_id}` : `session ${grant.session_id}`;
    if (owner !== (this.owner ??= owner)) throw new ChatError("no_token", "", 401);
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
    this.#hasWorked ||= response.ok;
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
