"""Installs and starts the peer, Agno AgentOS."""

import contextlib
import json
import subprocess
import sys
import venv
from collections.abc import Iterator
from pathlib import Path

from tests.support.processes import Process, free_port, listens

from .caller import SKILL, Caller, Json
from .rig import Deployment, Rig, on_server_core

REQUIREMENTS = Path(__file__).with_name("agno-requirements.txt")


class AgnoCaller(Caller):
    def message(self, session: str, prompt: str, stream: bool) -> tuple[str, Json]:
        form = {"message": prompt, "session_id": session, "stream": json.dumps(stream)}
        return f"/agents/{SKILL}/runs", {"data": form}


class AgnoServer(Process):
    def __init__(self, python: Path, model_url: str, database: str | Path) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        super().__init__([python, "-m", "benchmarks.agno_peer", self.port, model_url, database])

    def ready(self) -> bool:
        return listens(self.port)


class Agno(Deployment):
    def caller(self) -> Caller:
        return AgnoCaller(self.server.url, "none")


def installed(environment: Path, requirements: Path = REQUIREMENTS) -> Path:
    """The Python of an environment that holds the requirements, made or updated if need be."""
    python, record = environment / "bin" / "python", environment / requirements.name
    if not record.exists() or record.read_text() != requirements.read_text():
        print(f"Installing {requirements.name} in {environment}", file=sys.stderr)
        venv.create(environment, with_pip=True, symlinks=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "-r", requirements], check=True)
        record.write_text(requirements.read_text())
    return python


@contextlib.contextmanager
def agno(rig: Rig, environment: Path) -> Iterator[Agno]:
    python = installed(environment.absolute())
    with rig.storage() as (folder, url):
        server = AgnoServer(python, rig.stand_in.url, url or folder / "agno.db")
        with on_server_core(server):
            yield Agno(rig, server)
