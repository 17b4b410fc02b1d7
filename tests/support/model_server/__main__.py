"""Serves the stand-in on the loopback port named on the command line."""

import sys

import uvloop
from aiohttp import web

from . import chat, control, media, messages, responses, tools

app = web.Application(client_max_size=32 * 2**20)
app.add_routes([*messages.routes, *chat.routes, *responses.routes, *tools.routes, *control.routes])
app.add_routes(media.routes)
web.run_app(
    app,
    host="127.0.0.1",
    port=int(sys.argv[1]),
    backlog=4096,
    access_log=None,
    print=None,
    loop=uvloop.new_event_loop(),
    handler_cancellation=True,  # so that a gate sees its caller hang up
    shutdown_timeout=0.1,
)
