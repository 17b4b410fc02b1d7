"""A reviewer of the tenant."""

import pytest

from tests.support.pages import Visitor


@pytest.fixture
def reviewer(tenant):
    return Visitor.member(tenant, "reviewer")
