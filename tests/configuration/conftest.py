import pytest
from django.contrib.auth.models import User

from tests.support import configs


@pytest.fixture
def reviewer(tenant, outsider):
    """The username of someone who reviews for both tenants."""
    user = User.objects.create_user(f"rev-{tenant.marker}")
    for each in tenant, outsider:
        each.row.members.create(user=user, role="reviewer")
    return user.username


@pytest.fixture
def shop(tenant, reviewer):
    """A document that has been applied to `tenant`, with a spec uploaded afterwards."""
    configs.apply(tenant, configs.shop(tenant.tool_url("shop"), reviewer))
    upload = tenant.admin.http.post(
        "/v1/connectors/bank/spec", files={"file": ("b.json", configs.SPEC)}
    )
    assert upload.is_success, upload.text
    rules = [{"when": "input.body.amount > 9", "then": "review", "group": "finance"}]
    tenant.save("tools", name="bank_transfer", rules=rules, reviewers=[reviewer])
    return configs.export(tenant)
