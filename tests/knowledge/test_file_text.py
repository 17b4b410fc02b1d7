"""The whole text of a file, read in the sandbox."""

import asyncio

import pytest

from skills_app.knowledge.file_text import text_of
from skills_app.knowledge.reading import Unreadable
from tests.support.documents import PICTURE, pdf, writing

pytestmark = pytest.mark.once


def read(name, data):
    async def reading():
        try:
            return await text_of(1, name, data)
        finally:
            await asyncio.sleep(0.1)  # The loop must outlive the child, to collect its exit status.

    return asyncio.run(reading())


def test_the_text_names_its_pages_and_those_that_were_left_out():
    text = read("a.pdf", pdf(writing("One"), PICTURE))
    assert text == "[page 1]\n\nOne\n\n[Left out, as pictures with no text: page 2.]"


@pytest.mark.parametrize(("name", "reason"), [("a.pdf", "not a PDF"), ("a.exe", "end in .pdf")])
def test_a_file_that_cannot_be_read_raises_the_reason(name, reason):
    with pytest.raises(Unreadable, match=reason):
        read(name, b"Hello")
