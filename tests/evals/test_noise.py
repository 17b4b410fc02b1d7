"""The test that tells a change from noise, and what counts as a regression."""

import itertools
import random
from xml.etree import ElementTree

import pytest

from relay_site.remote.junit import junit_xml
from runs_app.evals.comparisons import Pair
from runs_app.evals.noise import Table, p_value
from runs_app.models import CaseResult

pytestmark = pytest.mark.once


def test_it_gives_the_known_values_of_fishers_and_mcnemars_tests():
    assert p_value([Table(3, 4, 1, 4)]) == pytest.approx(34 / 70)  # the lady tasting tea
    lost, won, same = Table(1, 1, 0, 1), Table(0, 1, 1, 1), Table(1, 1, 1, 1)
    assert p_value([lost] * 9 + [won] + [same] * 50) == pytest.approx(22 / 1024)
    assert p_value([same]) == 1


def test_it_agrees_with_trying_every_way_of_dealing_out_the_trials():
    dice = random.Random(1)
    for _ in range(40):
        sizes = [(dice.randint(1, 3), dice.randint(1, 3)) for _ in range(3)]
        tables = [Table(dice.randint(0, a), a, dice.randint(0, b), b) for a, b in sizes]
        deals = []
        for each in tables:
            passes = each.passes_before + each.passes_after
            pool = [n < passes for n in range(each.trials_before + each.trials_after)]
            deals.append(list(map(sum, itertools.combinations(pool, each.trials_after))))
        totals, seen = (
            list(map(sum, itertools.product(*deals))),
            sum(e.passes_after for e in tables),
        )
        tail = min(sum(each <= seen for each in totals), sum(each >= seen for each in totals))
        assert p_value(tables) == pytest.approx(min(2 * tail / len(totals), 1))


@pytest.mark.parametrize(
    ("before", "after", "is_regression"),
    [
        ((1, 0), (0, 1), True),
        ((10, 0), (8, 2), False),
        ((10, 0), (3, 7), True),
        ((3, 7), (10, 0), False),
        ((0, 1), (0, 1), False),
        (None, (9, 1), True),
        ((0, 0), (9, 1), True),
    ],
)
def test_what_counts_as_a_cases_regression(before, after, is_regression):
    sides = [each and CaseResult(passes=each[0], failures=each[1]) for each in (before, after)]
    assert Pair(*sides).is_regression == is_regression


def test_junit_is_valid_for_any_text_and_is_never_green_for_a_result_that_is_not():
    text = "".join(map(chr, [*range(0x100), 0xD800, 0xDFFF, 0xFFFE, 0xFFFF, 0x1F600])) + "]]>"
    root = ElementTree.fromstring(junit_xml({text: {"ok": False, "problems": [text], "cases": []}}))
    assert root.find("testsuite").get("failures") == "1"
    assert root.find("*/*/failure").text.endswith("\\uffff\U0001f600]]>")
