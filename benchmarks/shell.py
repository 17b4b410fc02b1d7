"""Calls a benchmark's function inside an installation, where it has the ORM."""

import json
from typing import Any

from tests.support.relay import Site


def shell(site: Site, module: str, function: str, *arguments: object) -> Any:
    """What `benchmarks.<module>.<function>` returns, which must be JSON."""
    call = f"print(json.dumps({function}(*{arguments!r})))"
    code = f"import json; from benchmarks.{module} import {function}; {call}"
    result = site.manage("shell", "--no-imports", "--command", code, limit_seconds=1200)
    if result.returncode:
        raise RuntimeError(f"{function} failed:\n{result.stderr}")
    return json.loads(result.stdout)
