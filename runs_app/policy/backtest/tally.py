"""Adding up a backtest's judgements, and saying the result in one sentence."""

from collections import Counter, defaultdict, deque
from typing import get_args

from runs_app.policy.backtest.history import StoredCall
from runs_app.policy.backtest.replay import Judgement, Outcome
from sessions_app.lib.jsontext import Json

MAX_LISTED = 500  # The newest calls of each group. All of them are counted.
MAX_REASON_CHARACTERS = 300

# What the policy would have done, for each way in which a call can differ.
_PHRASES = {
    "denied": "denied {}",
    "spared_reviewers": "spared reviewers {}",
    "sent_to_reviewers": "sent {} to reviewers",
    "other_reviewers": "asked for other approvals of {}",
    "sent_to_user": "asked the user to confirm {}",
    "spared_user": "spared the user confirming {}",
    "let_through": "allowed {} instead of denying",
}


def _kind_of(was: Outcome, would_be: Outcome) -> str:
    match was, would_be:
        case _, "deny":
            return "denied"
        case "review", "review":
            return "other_reviewers"
        case "review", _:
            return "spared_reviewers"
        case _, "review":
            return "sent_to_reviewers"
        case _, "confirm":
            return "sent_to_user"
    return "spared_user" if was == "confirm" else "let_through"


class Tally:
    def __init__(self) -> None:
        self._outcomes = Counter(dict.fromkeys(get_args(Outcome), 0))
        # These two are keyed by a kind of difference, or by a reason for not judging a call.
        self._counts: Counter[str] = Counter()
        self._listed: dict[str, deque[Json]] = defaultdict(lambda: deque(maxlen=MAX_LISTED))

    def add(self, call: StoredCall, found: Judgement | str) -> None:
        if isinstance(found, str):
            self._list(found, call)
            return
        self._outcomes[found.would_be] += 1
        if found.differs:
            reason, was, would_be = found.reason[:MAX_REASON_CHARACTERS], found.was, found.would_be
            self._list(_kind_of(was, would_be), call, was=was, would_be=would_be, reason=reason)

    def _list(self, group: str, call: StoredCall, **more: str) -> None:
        self._counts[group] += 1
        ids = {"tool_call_id": call.id, "run_id": call.run_id, "tool": call.name}
        self._listed[group].appendleft(ids | {"at": call.at} | more)

    def result(self, *, has_exact_totals: bool) -> Json:
        differences = [
            {"kind": kind, "phrase": phrase.format(_these(count)), **self._group(kind)}
            for kind, phrase in _PHRASES.items()
            if (count := self._counts[kind])
        ]
        reasons = [each for each, _ in self._counts.most_common() if each not in _PHRASES]
        unjudged, judged = sum(self._counts[each] for each in reasons), self._outcomes.total()
        return {
            "summary": _summary(judged, unjudged, [each["phrase"] for each in differences]),
            "calls": judged + unjudged,
            "outcomes": dict(self._outcomes),
            "differences": differences,
            "not_judged": [{"reason": each, **self._group(each)} for each in reasons],
            "has_exact_totals": has_exact_totals,
        }

    def _group(self, name: str) -> Json:
        return {"count": self._counts[name], "calls": list(self._listed[name])}


def _these(count: int) -> str:
    return "this one" if count == 1 else f"these {count:,}"


def _summary(judged: int, unjudged: int, phrases: list[str]) -> str:
    if not (total := judged + unjudged):
        return "There are no stored calls to try it on."
    calls = f"the last {total:,} calls" if total > 1 else "the one stored call"
    if not judged:
        return f"It cannot judge {'any of ' * (total > 1)}{calls}."
    *others, last = phrases or ["decided none differently"]
    listed = f"{', '.join(others)} and {last}" if others else last
    rest = f" It cannot judge {unjudged:,}." if unjudged else ""
    return f"Of {calls}, it would have {listed}.{rest}"
