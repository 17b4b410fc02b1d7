"""Running the application on uvicorn or on Daphne."""

import asyncio
import signal
import socket

from django.conf import settings

from relay_site.runtime import STOP_SIGNALS, runtime


def run_uvicorn(listener: socket.socket, workers: int) -> None:
    import uvicorn
    from uvicorn.supervisors import Multiprocess

    config = uvicorn.Config(
        "relay_site.asgi:application",
        workers=workers,
        lifespan="on",
        log_config=None,
        access_log=False,
        server_header=False,
        backlog=4096,
        timeout_keep_alive=75,
        timeout_worker_healthcheck=30,
        timeout_graceful_shutdown=settings.RELAY_DRAIN_SECONDS + 1,
    )
    if workers > 1:
        Multiprocess(config, [listener]).run()
        return
    for each in STOP_SIGNALS:  # uvicorn raises the signal again after a clean shutdown
        signal.signal(each, lambda *_: None)
    uvicorn.Server(config).run([listener])


def run_daphne(listener: socket.socket, workers: int) -> None:
    from daphne.server import Server, twisted_loop

    from relay_site.routing import application

    async def live() -> None:
        try:
            await runtime.run_until_signalled()
            await asyncio.sleep(0.1)  # for the last replies to leave
        finally:
            server.stop()

    listener.setblocking(False)
    endpoint = f"fd:fileno={listener.detach()}"
    server = Server(application, [endpoint], signal_handlers=False, verbosity=0)
    living = twisted_loop.create_task(live())
    server.run()
    living.result()


SERVERS = {"uvicorn": run_uvicorn, "daphne": run_daphne}
