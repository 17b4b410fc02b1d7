"""Child processes for heavy work, which so holds neither the server's GIL nor its memory."""

import os
import subprocess
import sys
from typing import Any

# What Python and a model's download need. The server's secrets stay behind.
_INHERITED = ("PATH", "HOME", "LANG", "LC_", "LD_", "TMPDIR", "PYTHON", "HF_", "SSL_", "REQUESTS_")


def start(module: str, *arguments: object, **streams: Any) -> "subprocess.Popen[bytes]":
    environment = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_INHERITED) or name.upper().endswith("_PROXY")
    }
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *map(str, arguments)],
        env=environment | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
        # Ctrl-C is for the server alone: a child that it ended would count as a bad file.
        process_group=0,
        **streams,
    )
