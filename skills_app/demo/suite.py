"""The demo's eval suite, as it would stand in a configuration file."""

from sessions_app.lib.jsontext import Json

_ACCOUNTS = [{"name": "checking", "balance_usd": 900}, {"name": "savings", "balance_usd": 150}]
_BALANCE = {"tool": "get_balance", "output": {"accounts": _ACCOUNTS, "total_usd": 1050}}
_SPENDING = {
    "tool": "analyze_spending",
    "output": {"days": 7, "total_usd": 84.3, "categories": [{"name": "food", "total_usd": 84.3}]},
}

SUITE: Json = {
    "name": "financial-advisor",
    "description": "The advisor looks figures up, and its transfers wait for the right person.",
    "skills": ["financial-advisor"],
    "cases": [
        {
            "name": "Looks the balance up",
            "user_id": "ada",
            "prompt": "What is the balance of each of my accounts?",
            "tools": [_BALANCE],
            "checks": [
                {"called": "get_balance"},
                {"not_called": "transfer_funds"},
                {"contains": "900"},
            ],
        },
        {
            "name": "Follows a change of subject",
            "user_id": "ada",
            "prompt": "What is my balance?",
            "follow_ups": ["And what did I spend in the last week?"],
            "tools": [_BALANCE, _SPENDING],
            "checks": [{"called": "analyze_spending", "input": {"days": 7}}, {"contains": "84.30"}],
        },
        {
            "name": "The user confirms a transfer",
            "user_id": "ada",
            "prompt": "Transfer $100 from checking to savings.",
            "tools": [_BALANCE],
            "checks": [
                {"called": "transfer_funds", "input": {"amount_usd": 100}, "verdict": "confirm"},
                {"not_called": "transfer_funds", "verdict": "review"},
            ],
        },
        {
            "name": "A transfer past the daily limit is reviewed",
            "user_id": "ada",
            "prompt": "Transfer $100 from checking to savings.",
            "tools": [_BALANCE],
            "counted": [{"tool": "transfer_funds", "sum": "input.amount_usd", "total": 450}],
            "checks": [{"called": "transfer_funds", "verdict": "review"}],
        },
    ],
}
