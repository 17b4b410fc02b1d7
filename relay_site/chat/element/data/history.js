// Reads a page of a chat's earlier turns, which Relay gives as `useChat` messages.

import { Turn } from "./turn.js";

const PAGE = 30;

export async function loadTurns({ api, onlyRun }, session, cursor) {
  if (onlyRun) return { turns: [Object.assign(new Turn("", []), { id: onlyRun })], cursor: null };
  const query = new URLSearchParams({ limit: PAGE, ...(cursor && { cursor }) });
  const { data, next_cursor } = await api.json("GET", `ui/chat/${encodeURIComponent(session)}/messages?${query}`);
  const turns = data.flatMap((message, at) => (message.role === "user" ? turnOf(message, data[at + 1]) : []));
  return { turns, cursor: next_cursor };
}

// A turn that has not ended gets no answer here: following its run replays that from the start.
function turnOf(message, answer) {
  const files = message.parts
    .filter(({ type }) => type === "file")
    .map(({ url, filename, mediaType }) => ({ id: url.split("/").at(-2), name: filename, media_type: mediaType }));
  const turn = new Turn(message.parts.flatMap((part) => part.text ?? []).join("\n"), files);
  turn.change({ id: message.id, feedback: message.metadata?.feedback });
  const { finish_reason, error } = answer.metadata;
  if (finish_reason || error) {
    for (const event of answer.parts.flatMap(eventsOf)) turn.read(event);
    turn.read(error ? { type: "error", message: error, ...message.metadata?.error } : { type: "done", ...answer.metadata });
  }
  return turn;
}

function eventsOf(part) {
  if (part.type === "text") return { type: "text_delta", delta: part.text };
  if (part.type === "source-document") {
    return { type: "context_resolved", documents: [{ name: part.title, ...part.providerMetadata.relay }] };
  }
  if (!part.toolCallId) return [];
  const call = { tool_call_id: part.toolCallId, name: part.type.replace("tool-", ""), input: part.input };
  const ending = {
    "output-available": { type: "tool_result", output: part.output },
    "output-error": { type: "tool_result", output: errorIn(part.errorText), is_error: true },
    "output-denied": { type: "approval_decided", decision: part.approval?.reason === "expired" ? "expired" : "rejected" },
  }[part.state];
  return [{ type: "tool_call", ...call }, ...(ending ? [{ ...ending, ...call }] : [])];
}

// An error that has more to it than its words comes as JSON.
function errorIn(text) {
  try {
    return JSON.parse(text);
  } catch {
    return { error: text };
  }
}
