"""Uses the client that openapi-python-client has written, in the generator's own environment."""

import json
import sys

from relay_client import AuthenticatedClient
from relay_client.api.messages import send_message
from relay_client.api.runs import follow_run, get_run
from relay_client.api.skills import list_skills, save_skill
from relay_client.models import SendMessageBody, SkillBody

url, key, prompt = sys.argv[1:]
client = AuthenticatedClient(base_url=url, token=key)
save_skill.sync(client=client, body=SkillBody(name="helper", description="Changed."))
assert list_skills.sync(client=client).data[0].description == "Changed."
body = SendMessageBody(prompt=prompt, skills=["helper"])
result = send_message.sync(id="demo", client=client, body=body)
assert "event: done" in follow_run.sync(id=result.run_id, client=client)
run, refusal = (get_run.sync(id=id, client=client) for id in (result.run_id, "none"))
print(
    json.dumps([result.content[0].text, result.tool_calls[0].name, run.status, refusal.error.code])
)
