"""Taking in a file: it is inspected in the sandbox, and stored with the forms that models read."""

import asyncio
import hashlib
import unicodedata
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import msgspec

from runs_app.budgets import payer_of
from runs_app.files.inspection import Findings
from runs_app.files.transcription import FORMATS, transcribe
from runs_app.models import File, FileContent, Run
from runs_app.store import files
from runs_app.store.storage import check_end_user
from sessions_app.database import SharedThreads
from sessions_app.errors import RelayError
from sessions_app.lib.ids import new_id
from sessions_app.lib.shares import Shares
from sessions_app.models import Tenant
from sessions_app.parts import DocumentPart, ImagePart, TextPart
from skills_app.knowledge.metering import Payer
from skills_app.tools.base import ToolError
from skills_app.tools.sandbox import pool

MAX_FILE_BYTES = 20 * 2**20
MIN_COUNTED_BYTES = 2**16  # towards an end user's hourly share, since a tiny file takes work too
MAX_NAME_CHARACTERS = 120
SECONDS = 30
TOKENS_PER_PAGE = 1600  # A model that reads a PDF is shown a picture of each page, and its text.

_JOBS = "runs_app.files.inspection.job"
Form = FileContent.Form

on_file_thread = SharedThreads("files", 2, deadline=60)
# Files wait here before they are read into memory. One end user cannot hold up a tenant's others.
_tenants, _end_users = Shares(4), Shares(1)


@dataclass(frozen=True)
class Owner:
    tenant: Tenant
    payer: Payer  # It names the file's app and user or, for a user with no id, their session.
    end_user: Hashable = None  # Set for a client token, whose uploads have an hourly limit.


def check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise RelayError("body_too_large", f"A file has at most {MAX_FILE_BYTES // 2**20} MiB.")
    if not size:
        raise RelayError("unsupported_file", "The file is empty.")


async def upload(owner: Owner, name: str, read: Callable[[], bytes], *, reuse: bool) -> File:
    """With `reuse`, an equal file of the same owner stands for this one.

    Clients that send their whole conversation each time then cost no more work or storage.
    """
    async with _end_users.of(owner.end_user or object()), _tenants.of(owner.tenant.pk):
        data, file = await asyncio.to_thread(_read, owner, name, read)
        if reuse and (stored := await on_file_thread(files.equal_to, file)):
            return stored
        if owner.end_user:
            check_end_user(owner.tenant, owner.end_user, adding=max(len(data), MIN_COUNTED_BYTES))
        await on_file_thread(files.check_room, owner.tenant, len(data))
        found = await _inspect(owner, "inspect_file", data)
        if found.media_type in FORMATS:
            found.text = await transcribe(owner.tenant, owner.payer, found.media_type, data)
        return await on_file_thread(_store, file, name, data, found)


async def keep_tool_image(tenant: Tenant, run: Run, name: str, data: bytes) -> File:
    owner = Owner(tenant, payer_of(run))
    async with _tenants.of(owner.tenant.pk):
        data, file = await asyncio.to_thread(_read, owner, name, lambda: data)
        found = await _inspect(owner, "inspect_image", data)
        return await on_file_thread(_store, file, name, data, found, run)


async def inspect_unstored(
    tenant: Tenant, name: str, data: bytes
) -> tuple[ImagePart | DocumentPart, list[FileContent]]:
    """A file's part and forms, for a conversation that is never stored. Audio gets no text."""
    found, file = await _inspect(Owner(tenant, Payer()), "inspect_file", data), File(new_id("file"))
    return _part(file.id, _plain_name(name), len(data), found), _contents(file, data, found)


def _read(owner: Owner, name: str, read: Callable[[], bytes]) -> tuple[bytes, File]:
    check_size(len(data := read()))
    digest = hashlib.sha256(f"{_plain_name(name)}\0".encode())
    digest.update(data)
    payer = owner.payer
    return data, File(
        id=new_id("file"),
        tenant=owner.tenant,
        app_id=payer.app_id,
        user_id=payer.user_id,
        session_id=payer.session_id or None,
        digest=digest.hexdigest(),
    )


async def _inspect(owner: Owner, job: str, data: bytes) -> Findings:
    share = (owner.tenant.pk, "attachments")
    try:
        # A child process that has parsed an untrusted file is not used for another job.
        answer = await pool.run(share, f"{_JOBS}:{job}", data, seconds=SECONDS, reuse=False)
    except TimeoutError:
        answer = {"error": f"Reading the file takes over {SECONDS} seconds."}
    except ToolError:
        answer = {"error": "The file is damaged, or too complex to be read."}
    if (found := msgspec.convert(answer, Findings)).error:
        raise RelayError("unsupported_file", found.error)
    return found


def _store(file: File, name: str, data: bytes, found: Findings, run: Run | None = None) -> File:
    file.block = msgspec.to_builtins(_part(file.id, _plain_name(name), len(data), found))
    files.save(file, _contents(file, data, found), run)
    return file


def _contents(file: File, data: bytes, found: Findings) -> list[FileContent]:
    forms = [(Form.ORIGINAL, found.media_type, data)]
    forms += [(Form.PICTURE, each.media_type, each.data) for each in found.pictures]
    forms += [(Form.TEXT, "text/plain", found.text.encode())] if found.text else []
    return [
        FileContent(file=file, form=form, media_type=media_type, data=content)
        for form, media_type, content in forms
    ]


def _part(id: str, name: str, size: int, found: Findings) -> ImagePart | DocumentPart:
    if pictures := found.pictures:
        tokens, sent = sum(each.tokens for each in pictures), sum(len(p.data) for p in pictures)
        return ImagePart(id, name, found.media_type, tokens, size, sent, images=len(pictures))
    text_tokens = int(TextPart(found.text).tokens) + 1 if found.text else 0
    tokens, sent = text_tokens + found.pages * TOKENS_PER_PAGE, size if found.pages else 0
    return DocumentPart(id, name, found.media_type, tokens, size, sent, found.pages, text_tokens)


def _plain_name(name: str) -> str:
    """One short line, without folders or the invisible characters that disguise an extension."""
    last = name[-1000:].replace("\\", "/").rpartition("/")[2]
    visible = "".join(each for each in last if unicodedata.category(each)[0] != "C")
    return " ".join(visible.split())[-MAX_NAME_CHARACTERS:] or "file"
