"""Finding out what a file is, and making the forms in which a model is shown it.

The files are untrusted, so this runs in the sandbox. Nothing here needs Django.
"""

import msgspec

# What one request to a model may carry. Every vendor's API takes at least this much.
MAX_IMAGES = 100
MAX_PAGES = 100
MAX_SENT_BYTES = 20 * 2**20  # before base64, which adds a third


class Picture(msgspec.Struct):
    """An image, or a slice of a long one, in a size and format that every model API takes."""

    media_type: str
    data: bytes
    tokens: int


class Findings(msgspec.Struct):
    media_type: str = ""
    pictures: list[Picture] = []
    text: str = ""
    pages: int = 0  # Set only for a PDF that a model API would take as it is.
    error: str = ""
