"""One server's leases, its graceful stop, and a run that it cannot survive."""

from tests.support.scripts import script, use, words
from tests.support.sse import shown_text
from tests.support.waiting import until


def test_sigterm_lets_work_in_progress_finish(site, gate):
    server = site.server().start()
    tenant = site.tenant(server)
    tenant.tool("send", "POST", behave={"hold": gate.name}, requires_approval=False)
    tenant.tool("pay", "POST")
    paused = tenant.chat.say(script(use("pay")), "paused")["run_id"]
    idle_follower = tenant.chat.follow(paused)
    stream = tenant.chat.stream(script(use("send"), {"words": 9}))
    queued = tenant.chat.queue(script(use("send"), {"words": 9}))
    gate.wait_arrived(2)

    server.terminate()
    until(lambda: not server.ready(), "the server to stop taking requests")
    gate.open()

    assert shown_text(stream.finish()) == words(9)
    server.wait()
    idle_follower.close()
    server.start()
    run = tenant.chat.wait(queued, "done")
    assert run["tool_calls"][0]["output"]["ok"] is True
    assert (len(tenant.tool_calls()), gate.abandoned) == (2, 0)
    assert tenant.chat.run(paused)["status"] == "awaiting_approval"


def test_a_run_that_keeps_killing_its_process_fails_after_a_few_tries(site, gate):
    server = site.server(RELAY_LEASE_SECONDS=1).start()
    tenant = site.tenant(server)
    tenant.tool("deadly", behave={"hold": gate.name})
    run_id = tenant.chat.queue(script(use("deadly")), session_id="main")

    def failed():
        return tenant.chat.run(run_id)["status"] == "failed"

    for kills in range(7):
        until(lambda kills=kills: gate.arrived > kills or failed(), "another try or the end")
        if failed():
            break
        server.kill()
        server.start()
    assert failed()
    assert gate.arrived >= 2
    assert tenant.chat.follow(run_id).finish()[-1].data["code"] == "internal_error"
    assert tenant.chat.say(script({}))["finish_reason"] == "stop"
