// Holds chats of the class behind useChat, and does to them what each line of stdin says.
import { createInterface } from "node:readline";
import { Chat } from "@ai-sdk/react";
import {
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
  validateUIMessages,
} from "ai";

const chats = [];

async function open({ api, key, id, body, messages, replays, outputs = {} }) {
  const transport = new DefaultChatTransport({
    api,
    body,
    headers: { Authorization: `Bearer ${key}` },
    prepareReconnectToStreamRequest: () =>
      replays && { api: `${api}/${id}/stream?message_id=${replays}` },
  });
  const chat = new Chat({
    id,
    transport,
    messages: messages?.length ? await validateUIMessages({ messages }) : [],
    sendAutomaticallyWhen: (state) =>
      lastAssistantMessageIsCompleteWithApprovalResponses(state) ||
      lastAssistantMessageIsCompleteWithToolCalls(state),
    onToolCall({ toolCall: { toolName: tool, toolCallId } }) {
      chat.ran.push(tool);
      if (tool in outputs) chat.addToolOutput({ tool, toolCallId, ...outputs[tool] });
    },
  });
  chat.ran = [];
  return chats.push(chat) - 1;
}

async function act({ handle, method, args, wait }) {
  const chat = chats[handle];
  const call = method && chat[method](...args);
  if (wait) await call;
  const { status, messages, ran } = chat;
  return { status, error: chat.error?.message ?? null, messages, ran };
}

for await (const line of createInterface({ input: process.stdin })) {
  const order = JSON.parse(line);
  console.log(JSON.stringify(await ("api" in order ? open(order) : act(order))));
}
