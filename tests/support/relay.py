"""Relay's own commands as child processes.

with StandIn() as stand_in:
    site = Site(folder, stand_in.settings)
    keys = site.create_tenant("acme")
    with site.server("--server", "daphne") as server:
        Client(server.url, keys["api_key"]).say(script({"text": "Hello"}))
"""

import json
import subprocess
import sys

import httpx

from .processes import ROOT, Process, clean_environment, free_port, listens

MANAGE = [sys.executable, ROOT / "manage.py"]


class Site:
    """One installation: a data directory and the settings that its processes share."""

    def __init__(self, data_dir, settings=None, program=MANAGE, cwd=ROOT):
        self.data_dir, self.program, self.cwd = data_dir, program, cwd
        self.settings = {"RELAY_DATA_DIR": data_dir, **(settings or {})}

    def manage(self, *arguments, limit_seconds=120, **settings):
        """Runs a command to its end, and returns the completed process."""
        return subprocess.run(
            [*self.program, *map(str, arguments)],
            env=clean_environment(self.settings | settings),
            cwd=self.cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=limit_seconds,
            check=False,
        )

    def create_tenant(self, slug, *arguments):
        """What `create_tenant --json` prints: `tenant`, `api_key`, `admin_key`."""
        result = self.manage("create_tenant", slug, "--json", *arguments)
        if result.returncode:
            raise RuntimeError(f"create_tenant failed:\n{result.stderr}")
        return json.loads(result.stdout)

    def server(self, *arguments, **settings):
        """A `serve` process, not yet started."""
        return Server(self, arguments, self.settings | settings)

    def worker(self, *arguments, **settings):
        """A `process_runs` process, not yet started."""
        return Process(
            [*self.program, "process_runs", *arguments], self.settings | settings, self.cwd
        )


class Server(Process):
    def __init__(self, site, arguments, settings):
        self.site = site
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        command = [*site.program, "serve", "--port", self.port, *arguments]
        super().__init__(command, settings, site.cwd)

    def ready(self):
        if not listens(self.port):
            return False
        try:
            return httpx.get(f"{self.url}/health", trust_env=False, verify=False).is_success
        except httpx.TransportError:
            return False
