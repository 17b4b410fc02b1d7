"""The demo's tools, which also show how an operator writes Python tools."""

from decimal import Decimal
from typing import Annotated, Any

from django.db import transaction
from django.db.models import Sum
from pydantic import Field

from sessions_app.models import Tenant
from skills_app.demo.models import Account, Purchase
from skills_app.tools.python import Call, ToolError, tool


def is_demo(tenant: Tenant) -> bool:
    return tenant.is_demo


@tool(read_only=True, tenants=is_demo)
def get_balance(call: Call) -> dict[str, Any]:
    """The balance of each of the user's accounts, and their total, in US dollars."""
    accounts = Account.objects.filter(tenant=call.tenant).order_by("name")
    return {
        "accounts": [{"name": each.name, "balance_usd": each.cents / 100} for each in accounts],
        "total_usd": sum(each.cents for each in accounts) / 100,
    }


@tool(read_only=True, tenants=is_demo)
def analyze_spending(call: Call, days: Annotated[int, Field(ge=1, le=365)] = 30) -> dict[str, Any]:
    """What the user spent over the last days, by category, largest first."""
    purchases = Purchase.objects.filter(account__tenant=call.tenant, days_ago__lt=days)
    totals = purchases.values_list("category").annotate(total=Sum("cents")).order_by("-total")
    return {
        "days": days,
        "total_usd": sum(cents for _, cents in totals) / 100,
        "categories": [{"name": name, "total_usd": cents / 100} for name, cents in totals],
    }


@tool(requires_approval=True, tenants=is_demo)
def transfer_funds(
    call: Call, from_account: str, to_account: str, amount_usd: Annotated[float, Field(gt=0)]
) -> dict[str, Any]:
    """Move money between two of the user's accounts, such as `checking` and `savings`."""
    cents = Decimal(str(amount_usd)) * 100
    if cents != int(cents):
        raise ToolError("The amount must be a whole number of cents.")
    with transaction.atomic():
        rows = Account.objects.select_for_update().filter(tenant=call.tenant).order_by("name")
        accounts = {account.name: account for account in rows}
        source, target = accounts.get(from_account.lower()), accounts.get(to_account.lower())
        if not source or not target or source is target:
            raise ToolError(f"Name two different accounts out of: {', '.join(accounts)}.")
        if source.cents < cents:
            raise ToolError(f"{source} holds only ${source.cents / 100:,.2f}.")
        source.cents -= int(cents)
        target.cents += int(cents)
        Account.objects.bulk_update([source, target], ["cents"])
        return {"transferred_usd": amount_usd, **get_balance(call)}
