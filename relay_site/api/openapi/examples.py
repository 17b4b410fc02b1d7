"""The request bodies that `/docs` offers, by operation. Each succeeds with the right ids.

Without one, the page fills every field with the word "string", which names no skill or model.
An operation that has no required field needs no entry: its example is the empty object.
"""

from sessions_app.lib.jsontext import Json

SESSION = "my-first-session"
_PROMPT = "Hello! What can you help me with?"
_CASE = {"name": "Asks for no secret", "prompt": _PROMPT, "checks": [{"not_contains": "password"}]}

BODIES: dict[str, Json] = {
    "sendMessage": {"prompt": _PROMPT},
    "queueRun": {"prompt": _PROMPT},
    "sendUiChat": {
        "id": "my-first-chat",
        "messages": [{"id": "m1", "role": "user", "parts": [{"type": "text", "text": _PROMPT}]}],
    },
    "createChatCompletion": {
        "model": "financial-advisor",  # A model is a skill or an agent. This is the demo's skill.
        "messages": [{"role": "user", "content": _PROMPT}],
    },
    "confirmCall": {"accept": True},
    "sendToolResult": {"tool_call_id": "tc_…", "output": {"city": "Oslo"}},
    "setFeedback": {"rating": 1, "comment": "That solved it."},
    "setProfile": {"plan": "premium"},
    "saveEvalSuite": {"name": "example", "cases": [_CASE]},
    "addEvalCase": {"run_id": "run_..."},
    "changeEvalCase": {"case": _CASE},
    "saveSkill": {"name": "example", "systemPrompt": "Answer briefly and politely."},
    "saveTool": {
        "name": "get_example_order",
        "description": "One order, with its lines.",
        "input_schema": {"type": "object", "properties": {"id": {"type": "string"}}},
        "http": {"method": "GET", "url": "https://shop.example.com/orders/{id}"},
    },
    "saveConnector": {
        "id": "example",
        "type": "http",
        "config": {"baseUrl": "https://shop.example.com/api"},
    },
    "backtestTool": {"rules": [{"when": "user.id == 'carol'", "then": "deny"}], "last": 1000},
    "backtestConnector": {"requires_approval": True, "last": 1000},
    "saveAgent": {"agent_id": "example", "kind": "connected"},
    "saveProvider": {
        "name": "example",
        "type": "openai",
        "base_url": "https://models.example.com/v1",
        "models": [{"name": "example-model", "input_price": 0.15, "output_price": 0.6}],
    },
    "saveReviewerGroup": {"name": "finance"},
    "saveIdentityProvider": {
        "name": "Example",
        "issuer": "https://id.example.com",
        "client_id": "relay",
        "client_secret": "example",
    },
    "saveGroupMapping": {"group": "Finance", "role": "reviewer"},
    "applyConfig": {"skills": [{"name": "example", "systemPrompt": "Answer briefly."}]},
    "saveApp": {"name": "example"},
    "callTool": {"skill": "financial-advisor", "tool": "get_balance", "input": {"owner": "me"}},
    "sendMcpMessage": {"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
    "saveApiKey": {"name": "example", "scopes": ["chat"]},
    "saveWebhook": {"name": "example", "url": "https://app.example.com/hooks", "enabled": False},
    "searchDocuments": {"query": "How long do refunds take?", "collections": ["handbook"]},
    "saveTranscriptionEndpoint": {"base_url": "https://models.example.com/v1", "model": "example"},
    "saveEmbeddingEndpoint": {"base_url": "https://models.example.com/v1", "model": "example"},
}
