"""FastMCP in front of the bank's API. It runs in FastMCP's environment: PORT BANK_URL sse|json."""

import sys

import httpx2
import uvicorn
from fastmcp import FastMCP

AMOUNT = {"type": "object", "properties": {"amount": {"type": "number"}}, "required": ["amount"]}
DONE = {"200": {"description": "Done"}}
SPEC = {
    "openapi": "3.1.0",
    "info": {"title": "Bank", "version": "1"},
    "paths": {
        "/tools/quote": {
            "get": {
                "operationId": "quote",
                "parameters": [
                    {
                        "name": "amount",
                        "in": "query",
                        "required": True,
                        "schema": {"type": "number"},
                    }
                ],
                "responses": DONE,
            }
        },
        "/tools/pay": {
            "post": {
                "operationId": "pay",
                "requestBody": {"content": {"application/json": {"schema": AMOUNT}}},
                "responses": DONE,
            }
        },
    },
}

if __name__ == "__main__":
    port, bank_url, replies = sys.argv[1:]
    server = FastMCP.from_openapi(SPEC, httpx2.AsyncClient(base_url=bank_url))
    app = server.http_app(json_response=replies == "json")  # Its default is SSE.
    uvicorn.run(app, host="127.0.0.1", port=int(port), log_level="warning")
