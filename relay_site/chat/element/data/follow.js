// Feeds a run's events to its turn until the run ends, resuming from the last event after any break.

import { pause } from "./api.js";
import { parse } from "./json.js";

const SILENT_SECONDS = 40; // Relay sends something every 15 seconds.
const POLL_SECONDS = 5;
// A browser has six HTTP/1.1 connections to a host for all its tabs, and a run may wait for days.
// So only this many waiting runs keep a stream open, in a tab that is in view. The others poll.
const MAX_HELD = 2;
const FRAME = /\nid: (.*)\ndata: (.*)/; // Each of Relay's events has these two lines, in ASCII.
const held = new Set();

// `reply` is the response that started the run, if this page did, with its AbortController.
export async function follow(api, turn, signal, reply = null) {
  const position = { cursor: "" };
  const wakers = [[window, "online"], [document, "visibilitychange"], [turn, "answered"], [signal, "abort"]];
  for (let failures = 0; !turn.ending && !signal.aborted; reply = null) {
    const connection = reply?.connection ?? new AbortController();
    const close = () => connection.abort();
    signal.addEventListener("abort", close);
    let seconds = reply ? 0 : 0.5;
    try {
      const headers = position.cursor ? { "Last-Event-ID": position.cursor } : {};
      const response =
        reply?.response ?? (await api.request("GET", `runs/${turn.id}/events`, { headers, signal: connection.signal }));
      if (turn.isReconnecting) turn.change({ isReconnecting: false });
      failures = 0;
      await read(response, turn, position, connection);
    } catch (error) {
      if (connection.signal.reason === "idle") seconds = POLL_SECONDS;
      else if (error.isTemporary === false && error.code !== "no_token") turn.end({ error });
      else {
        seconds = Math.min(0.5 * 2 ** failures++, 15);
        turn.change({ isReconnecting: failures > 1 });
      }
    } finally {
      signal.removeEventListener("abort", close);
      held.delete(turn);
      close();
    }
    if (seconds && !turn.ending) await pause(seconds, ...wakers);
  }
}

async function read(response, turn, position, connection) {
  let silentSeconds = 0;
  const watchdog = setInterval(() => {
    if (++silentSeconds > SILENT_SECONDS) connection.abort();
    if (!turn.isWaiting) held.delete(turn);
    else if (!document.hidden && (held.has(turn) || held.size < MAX_HELD)) held.add(turn);
    else if (silentSeconds > 1) connection.abort("idle");
  }, 1000);
  try {
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    for (let chunk; !(chunk = await reader.read()).done; silentSeconds = 0) {
      const frames = (unfinished + chunk.value).split("\n\n");
      unfinished = frames.pop();
      for (const [, id, data] of frames.map((frame) => FRAME.exec(frame)).filter(Boolean)) {
        turn.read(parse(data));
        position.cursor = id;
      }
    }
  } finally {
    clearInterval(watchdog);
  }
}
