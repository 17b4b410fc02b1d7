"""A customer's site on another origin, with <relay-chat>, a strict policy and hostile styles."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .client import ok

PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Shop</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="stylesheet" href="/page.css">
<main><relay-chat></relay-chat></main>
<script src="/page.js"></script><script type="module" src="{relay}/relay-chat.js"></script>"""
STYLES = """
html { font-size: 4px; } body { margin: 0; } relay-chat { height: 100dvh; }
* { color: lime !important; font: italic 40px/3 serif !important; letter-spacing: 9px !important;
    text-transform: uppercase !important; white-space: nowrap; --text: lime; }
button, textarea, p, div { display: none !important; }
"""
# It runs before the element is defined.
SCRIPT = """
const chat = document.querySelector("relay-chat");
chat.getToken = () => fetch("/token", { method: "POST" });
chat.texts = { greeting: "Welcome to the shop" };
chat.onToolCall = ({ name, input }) => {
  localStorage.toolCalls = Number(localStorage.toolCalls ?? 0) + 1;
  return `${name} showed ${input.path}`;
};
"""
POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self' {relay}; connect-src 'self' {relay}; "
    "require-trusted-types-for 'script'; trusted-types dompurify"
)


class HostPage(ThreadingHTTPServer):
    """`token_fields` is what its backend asks of Relay, and `tokens` counts how often it did."""

    def __init__(self, tenant):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.tenant, self.url, self.tokens = tenant, f"http://127.0.0.1:{self.server_port}", 0
        self.token_fields = {"user_id": "ann", "all_sessions": True, **tenant.chat.defaults}
        tenant.save("apps", name="default", allowed_origins=[self.url])
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        files = {"/page.css": (STYLES, "text/css"), "/page.js": (SCRIPT, "text/javascript")}
        page = PAGE.format(relay=self.server.tenant.url), "text/html"
        self._send(*files.get(self.path, page))

    def do_POST(self):
        self.server.tokens += 1
        reply = self.server.tenant.chat.post("/v1/client-tokens", self.server.token_fields)
        self._send(json.dumps(ok(reply, 201)), "application/json")

    def _send(self, text, media_type):
        self.send_response(200)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Security-Policy", POLICY.format(relay=self.server.tenant.url))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
