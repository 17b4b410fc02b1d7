"""Creates the demo tenant, with its ledger and skills."""

from django.core.exceptions import ValidationError
from django.db import transaction

from sessions_app.models import App, Tenant
from sessions_app.tenants import DEFAULT_APP
from skills_app.demo.models import DEFAULT_OWNER, Account, Purchase
from skills_app.demo.suite import SUITE
from skills_app.models import Agent, Skill, Tier

SLUG = "demo"

# The cents in each user's checking and savings accounts.
_BALANCES = {DEFAULT_OWNER: (423_155, 1_250_000), "bob": (187_040, 60_000)}
# Category, cents, and the days between two such purchases.
_HABITS = {
    DEFAULT_OWNER: (
        ("rent", 120_000, 30),
        ("food", 4_215, 3),
        ("transport", 1_860, 5),
        ("utilities", 9_640, 30),
        ("entertainment", 2_750, 10),
    ),
    "bob": (("rent", 85_000, 30), ("food", 2_890, 2), ("books", 3_400, 14)),
}


@transaction.atomic
def demo_tenant() -> Tenant:
    """The demo tenant. If it exists, it only gets the accounts that it lacks."""
    tenant, created = Tenant.objects.get_or_create(
        slug=SLUG, defaults={"is_demo": True, "name": "Demo"}
    )
    if not tenant.is_demo:
        raise ValidationError(
            f"A real tenant is named {SLUG}. Use another RELAY_DATA_DIR for the demo."
        )
    for owner in _BALANCES:
        if not Account.objects.filter(tenant=tenant, owner=owner).exists():
            _open_accounts(tenant, owner)
    if created:
        App.objects.create(tenant=tenant, name=DEFAULT_APP)
        _write_skills(tenant)
        tenant.evalsuites.create(**SUITE)
        Agent.objects.create(
            tenant=tenant,
            agent_id="athena",
            name="Athena",
            description="Answers questions about your money.",
            kind=Agent.Kind.HOSTED,
            skills=["financial-advisor"],
        )
    return tenant


def _open_accounts(tenant: Tenant, owner: str) -> None:
    checking, _ = (
        Account.objects.create(tenant=tenant, owner=owner, name=name, cents=cents)
        for name, cents in zip(("checking", "savings"), _BALANCES[owner], strict=True)
    )
    Purchase.objects.bulk_create(
        Purchase(account=checking, category=category, cents=cents, days_ago=days_ago)
        for category, cents, every in _HABITS[owner]
        for days_ago in range(1, 365, every)
    )


def _write_skills(tenant: Tenant) -> None:
    Skill.objects.create(
        tenant=tenant,
        name="financial-advisor",
        description="Answers questions about balances and spending, and moves money.",
        system_prompt=(
            "You are a careful personal finance assistant. Look figures up with your tools, "
            "and answer in a few plain sentences."
        ),
        tool_names=["get_balance", "analyze_spending", "transfer_funds"],
        guardrails=["Never guess a figure.", "Do not recommend particular investments."],
        is_default=True,
    )
    Skill.objects.create(
        tenant=tenant,
        name="support-agent",
        description="Helps the bank's customers with everyday questions.",
        system_prompt="You are a bank's support agent. Be brief, kind and honest.",
        tool_names=["get_balance"],
        guardrails=["Never ask for a password or a card number."],
        preferred_tier=Tier.FAST,
    )
