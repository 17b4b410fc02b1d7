"""Decides, before a run starts, how its model is to be sent each file, or that it cannot be."""

from dataclasses import dataclass

from runs_app.files.inspection import MAX_IMAGES, MAX_PAGES, MAX_SENT_BYTES
from runs_app.providers.base import Model
from sessions_app.errors import RelayError
from sessions_app.parts import DocumentPart, ImagePart, Part


@dataclass
class Load:
    """The images and PDFs in one request to a model."""

    images: int = 0
    pages: int = 0
    sent_bytes: int = 0

    def plus(self, part: ImagePart | DocumentPart) -> "Load":
        images, pages = (part.images, 0) if isinstance(part, ImagePart) else (0, part.pages)
        return Load(self.images + images, self.pages + pages, self.sent_bytes + part.sent_bytes)

    @property
    def share(self) -> float:
        """How much of the tightest limit it takes."""
        return max(
            self.images / MAX_IMAGES, self.pages / MAX_PAGES, self.sent_bytes / MAX_SENT_BYTES
        )


def why_unreadable(part: ImagePart | DocumentPart, model: Model) -> str:
    if isinstance(part, ImagePart) and not model.reads_images:
        return (
            f"The model {model.name} cannot see images, so it cannot be sent {part.name}. "
            "If it can, set reads_images in its provider's list of models."
        )
    if isinstance(part, DocumentPart) and not (part.text_tokens or model.reads_pdfs):
        return f"{part.name} has no text, and the model {model.name} cannot read scanned PDFs."
    return ""


def fitted(parts: list[Part], model: Model) -> list[Part]:
    """The parts of one message. A PDF goes as its text if the model cannot take it whole."""
    result: list[Part] = []
    load, pdf_tokens = Load(), 0
    for part in parts:
        if isinstance(part, ImagePart | DocumentPart):
            if problem := why_unreadable(part, model):
                raise RelayError("unsupported_file", problem)
            if isinstance(part, DocumentPart) and part.pages and part.text_tokens:
                fits = pdf_tokens + part.tokens <= model.window // 3 and load.plus(part).share <= 1
                part = part if model.reads_pdfs and fits else part.unsent()
                pdf_tokens += part.tokens
            load = load.plus(part)
        result.append(part)
    if load.share > 1:
        raise RelayError(
            "prompt_too_long",
            f"A model takes at most {MAX_IMAGES} images, {MAX_PAGES} scanned pages and "
            f"{MAX_SENT_BYTES // 2**20} MiB of them at once. Attach fewer files.",
        )
    return result
