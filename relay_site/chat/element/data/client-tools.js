// Runs the page's own tools. A call is run once, despite replayed events, reloads and other tabs.

import { pause } from "./api.js";
import { plain } from "./json.js";

const INTERRUPTED = "The page was left or reloaded while this tool ran. It may have taken effect.";
const seen = new WeakSet();

export function answerClientCalls(context, turn) {
  for (const call of turn.calls) {
    if (call.needs[0] !== "result" || seen.has(call)) continue;
    seen.add(call);
    answer(context, turn, call);
  }
}

async function answer(context, turn, call) {
  // The tab that the user is looking at goes first.
  if (document.hidden) await pause(2, [document, "visibilitychange"]);
  const once = () => runAndReport(context, turn, call);
  while (call.needs.length && !context.signal.aborted) {
    try {
      // Pages on plain HTTP have no locks.
      await (navigator.locks ? navigator.locks.request(`relay-chat ${call.id}`, once) : once());
      return turn.dispatchEvent(new Event("answered"));
    } catch (error) {
      if (!error.isTemporary) return;
      await pause(5, [window, "online"]);
    }
  }
}

async function runAndReport({ api, storage, runTool }, turn, call) {
  const { pending_approvals } = await api.json("GET", `runs/${turn.id}`);
  if (!pending_approvals.some(({ tool_call_id }) => tool_call_id === call.id)) return;
  let result = storage.get(call.id);
  if (!result) {
    storage.set(call.id, { output: INTERRUPTED, is_error: true });
    try {
      result = { output: plain((await runTool({ id: call.id, name: call.name, input: plain(call.input) })) ?? null) };
    } catch (error) {
      result = { output: String(error?.message ?? error), is_error: true };
    }
    storage.set(call.id, result);
  }
  const report = (fields) => api.json("POST", `runs/${turn.id}/tool-results`, { tool_call_id: call.id, ...fields });
  await report(result).catch((error) => {
    if (error.status !== 413) throw error;
    return report({ output: "The tool ran, but its result is too large to send.", is_error: true });
  });
  storage.set(call.id, null);
}
