// Uses the client that openapi-typescript-codegen has written beside a copy of this file.
import { ApiError, RelayClient, type SendMessageBody } from "./relay/index.js";

export async function use(url: string, key: string, prompt: string) {
  const client = new RelayClient({ BASE: url, TOKEN: key });
  const requestBody: SendMessageBody = { prompt, skills: ["helper"], stream: false };
  const result = await client.messages.sendMessage({ id: "demo", requestBody });
  const run = await client.runs.getRun({ id: result.run_id });
  const refusal = await client.runs.getRun({ id: "none" }).catch((error: ApiError) => error.body);
  return [result.content[0].text, result.tool_calls[0].name, run.status, refusal.error.code];
}
