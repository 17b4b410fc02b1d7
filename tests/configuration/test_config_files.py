"""Reading and writing the YAML of `relay apply` and `relay export`."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relay_site.remote.client import CommandError
from relay_site.remote.files import ConfigFile, as_yaml
from skills_app.tools.openapi import yaml12
from tests.support.configs import relay
from tests.support.processes import ROOT

pytestmark = pytest.mark.once

TEXT = "skills:\n  - name: no\n    systemPrompt: |\n      Café\n      ouvert\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
texts = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")) | st.text(
    "019.e+-_:xo \n\r\t#~'\"\x85\u2028"
)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63)
    | st.floats(allow_nan=False, allow_infinity=False)
    | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)


@given(values)
def test_what_is_written_is_read_back(value):
    assert yaml12.parse(as_yaml({"a": value}).encode(), strict=True) == {"a": value}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_means_the_same_however_it_is_saved(tmp_path, encoding, newline):
    (file := tmp_path / "a.yaml").write_text(TEXT, encoding, newline=newline)
    skill = {"name": "no", "systemPrompt": "Café\nouvert\n"}
    assert ConfigFile(str(file)).document == {"skills": [skill]}


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"tools:\n  - rules: [a]\n    rules: []", r"rules is repeated \(line 3\)"),
        (b"a:\n  when: !input.ok", r"in quotes \(line 2\)"),
        (b"a:\n  <<: text", r"merged with << \(line 2\)"),
        (b"a:\n\t- b", "a.yaml:2:"),
        (b"a: 1\n---\nb: 2", "more than one document"),
        (b"", "mapping of sections"),
        (BOMB.encode(), r"aliases .* \(line 18\)"),
        (TEXT.encode("cp1252"), "Save the file as UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_would_lose_something_is_refused_with_the_place(tmp_path, data, problem):
    (file := tmp_path / "a.yaml").write_bytes(data)
    with pytest.raises(CommandError, match=problem):
        ConfigFile(str(file))


def test_the_servers_problems_are_given_with_their_lines(tenant, tmp_path):
    (file := tmp_path / "a.yaml").write_text(TEXT + "    description: 1.10\n    is_default: no\n")
    ran = relay(tenant, "apply", file)
    assert ran.returncode == 1
    assert "a.yaml:6: skills.0.description" in ran.stderr
    assert "a.yaml:7: skills.0.is_default" in ran.stderr


def test_a_secret_comes_from_the_environment_and_may_follow_a_scheme(tenant, tmp_path):
    http = "{method: GET, url: 'http://127.0.0.1:9', headers: {Authorization: 'Bearer ${SHOP}'}}"
    (file := tmp_path / "a.yaml").write_text(f"tools: [{{name: a, http: {http}}}]")
    assert "The secret SHOP is missing" in relay(tenant, "apply", file, SHOP="").stderr
    assert relay(tenant, "apply", file, SHOP="hush-hush").returncode == 0
    assert tenant.row.tools.get().headers == {"Authorization": "Bearer hush-hush"}


def test_check_fails_on_a_plan_that_loosens(tenant, tmp_path):
    (file := tmp_path / "a.yaml").write_text("skills: [{name: helper, max_steps: 9}]")
    ran = relay(tenant, "apply", file, "--check")
    assert (ran.returncode, "LOOSENS: `max_steps` rises" in ran.stdout) == (3, True)


def test_the_commands_do_not_load_django():
    code = "import sys, relay_site.cli, relay_site.remote.config; sys.exit('django' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
