// One message and its answer, built from the events of its run. It fires "change".

export class Turn extends EventTarget {
  id = ""; // The run's id, once Relay has accepted the message.
  parts = []; // Each is a piece of text, `{ text }`, or a tool call.
  sources = new Map();
  feedback = null;
  ending = null; // `{ reason }` or `{ error }`
  isReconnecting = false;

  constructor(prompt, files) {
    super();
    Object.assign(this, { prompt, files });
  }

  get calls() {
    return this.parts.filter((part) => part.id);
  }

  get text() {
    return this.parts.flatMap((part) => part.text ?? []).join("\n\n");
  }

  // Whether nothing will happen until a person or the page answers.
  get isWaiting() {
    const open = this.calls.filter((call) => !call.outcome);
    return !this.ending && open.length > 0 && open.every((call) => call.needs.length);
  }

  get isAnswering() {
    return !this.ending && !this.isWaiting;
  }

  // `isText` marks a change that only adds to the text.
  change(values = {}, isText = false) {
    Object.assign(this, values);
    this.dispatchEvent(new CustomEvent("change", { detail: { isText } }));
  }

  read(event) {
    const last = this.parts.at(-1);
    const isInText = last?.text !== undefined;
    const call = event.tool_call_id && this.calls.find(({ id }) => id === event.tool_call_id);
    if (call && event.input) call.input = event.input;
    switch (event.type) {
      case "text_delta":
        if (isInText) last.text += event.delta;
        else this.parts.push({ text: event.delta });
        return this.change({}, true);
      case "text_reset":
        if (isInText) this.parts.pop();
        break;
      case "text": // A connected agent's final reply may differ from what it streamed.
        if (!event.text || this.calls.length || last?.text === event.text) return;
        this.parts = [{ text: event.text }];
        break;
      case "context_resolved":
        for (const { id, name, places } of event.documents ?? []) this.#cite(name ?? id, places);
        break;
      case "tool_call":
        if (!call) this.parts.push({ id: event.tool_call_id, name: event.name, input: event.input, needs: [] });
        break;
      case "tool_awaiting_approval":
        Object.assign(call, { needs: event.needs ?? ["review"], reason: event.reason });
        break;
      case "approval_decided":
        call.refusal = { rejected: "declined", expired: "expired" }[event.decision];
        Object.assign(call, { needs: [], outcome: call.refusal });
        break;
      case "tool_result":
        Object.assign(call, { needs: [], output: event.output, outcome: call.refusal ?? outcomeOf(event) });
        if (call.name === "search_knowledge" && Array.isArray(event.output?.passages)) {
          for (const passage of event.output.passages) this.#cite(passage?.document, [passage?.place]);
        }
        break;
      case "done":
        if (event.finish_reason === "tool_calls") return; // Only the reply has ended. The run waits.
        // Typed output is JSON, which Markdown would garble.
        if (isInText && "output" in event) this.parts.splice(-1, 1, { text: `~~~json\n${JSON.stringify(event.output, null, 2)}\n~~~` });
        return this.end({ reason: event.finish_reason });
      case "error":
        return this.end({ error: event });
      default:
        return;
    }
    this.change();
  }

  end(ending) {
    for (const call of this.calls) Object.assign(call, { needs: [], outcome: call.outcome ?? "cancelled" });
    this.change({ ending, isReconnecting: false });
  }

  #cite(name, places = []) {
    if (name) this.sources.set(name, new Set([...(this.sources.get(name) ?? []), ...places.filter(Boolean)]));
  }
}

function outcomeOf({ is_error, output }) {
  if (!is_error) return "done";
  if (output?.outcome === "unknown") return "unknown";
  return output?.denied ? "denied" : "failed";
}
