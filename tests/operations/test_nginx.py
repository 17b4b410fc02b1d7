"""The shipped nginx configuration, in a real nginx, in front of two processes."""

import json
import shutil
import ssl
import subprocess

import pytest
from websockets.sync.client import connect

from tests.support.client import Client, refusal
from tests.support.processes import ROOT, Process, free_port, listens
from tests.support.scripts import script, words
from tests.support.sse import shown_text

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")


class Nginx(Process):
    """Only addresses and paths are changed."""

    def __init__(self, folder, port, servers):
        self.port = port
        key, cert = folder / "key.pem", folder / "cert.pem"
        request = "req -x509 -newkey ed25519 -nodes -subj /CN=localhost"
        request += " -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", cert], check=True)
        self.trust = ssl.create_default_context(cafile=cert)
        shipped = (ROOT / "deploy/nginx.conf").read_text()
        for theirs, ours in {
            "relay-1:3001": f"127.0.0.1:{servers[0].port}",
            "relay-2:3001": f"127.0.0.1:{servers[1].port}",
            "listen 80": f"listen 127.0.0.1:{free_port()}",
            "listen 443": f"listen 127.0.0.1:{port}",
            "/etc/nginx/tls": str(folder),
            "/var/log/nginx": str(folder),
        }.items():
            shipped = shipped.replace(theirs, ours)
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        spools = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
        main = f"daemon off; master_process off; pid {folder}/pid; events {{}}"
        (folder / "nginx.conf").write_text(f"{main} http {{ {spools}\n{shipped} }}")
        super().__init__([NGINX, "-e", "stderr", "-c", folder / "nginx.conf"])

    def ready(self):
        return listens(self.port)


@pytest.mark.once
@pytest.mark.skipif(not NGINX, reason="Needs nginx to be installed.")
def test_streams_sockets_and_pages_work_through_nginx(cluster, tmp_path, gate):
    port = free_port()
    url = f"https://127.0.0.1:{port}"
    servers = cluster.servers(2, RELAY_PUBLIC_URL=url)
    tenant = cluster.tenant(servers[0])
    tenant.save("agents", agent_id="athena", kind="hosted", skills=["helper"])
    nginx = cluster.own(Nginx(tmp_path, port, servers)).start()
    chat = Client(url, tenant.chat.key, skills=["helper"])

    stream = chat.stream(script({"words": 9, "hold": gate.name, "hold_after": 3}))
    stream.until_text(words(3))  # while the model is held, so nothing waits in a buffer
    gate.open()
    assert shown_text(stream.finish()) == words(9)

    address = f"wss://127.0.0.1:{port}/v1/ws/app?token={chat.key}"
    with connect(address, ssl=nginx.trust, proxy=None) as socket:
        event = {"agent_id": "athena", "thread_id": "t", "payload": {"message": "hello"}}
        socket.send(json.dumps({"type": "event", **event}))
        frames = (json.loads(frame) for frame in socket)
        assert next(each for each in frames if each["type"] == "reply")["reply"] == words(20)

    page = chat.get("/admin/login/")
    assert (page.status_code, "Secure" in page.headers["Set-Cookie"]) == (200, True)
    assert refusal(chat.send("x" * 2**21)) == (413, "body_too_large")
    assert chat.key not in (tmp_path / "access.log").read_text()
