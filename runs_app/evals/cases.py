"""What a case holds, and how it is validated."""

import hashlib
from collections import Counter
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from django.core.exceptions import ValidationError
from msgspec import UNSET, Meta, UnsetType

from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from skills_app.tools.output_schemas import validate_output_schema
from skills_app.tools.rules import validate_expression

MAX_CASES = 1000
MAX_CASE_BYTES = 2**20
MAX_SUITE_BYTES = 2**23
MAX_REPEATS = 20
CEL_VARIABLES = ("text", "output", "calls", "status", "user", "claims")
KINDS = ("called", "not_called", "contains", "not_contains", "equals", "output", "cel", "rubric")

Name = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f]{1,128}\Z")]
Words = Annotated[str, Meta(pattern=r"\S")]
Verdict = Literal["allow", "deny", "confirm", "review"]


class _Strict(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Attachment(_Strict):
    """A file with its text, its bytes in base64 or, in a case made from a run, its id."""

    name: str = ""
    text: str = ""
    data: bytes = b""
    file_id: str = ""

    def __post_init__(self) -> None:
        if sum(map(bool, (self.text, self.data, self.file_id))) != 1:
            raise ValueError("Give an attachment one of `text`, `data` and `file_id`")


class Recording(_Strict):
    """What a tool answers. Without `input`, it answers so to every call."""

    tool: Name
    input: Json | None = None
    output: Any = None
    is_error: bool = False
    is_rejected: bool = False  # If the call waits for a person, the answer is no.
    for_lookup: bool = False


class Message(_Strict):
    role: Literal["user", "assistant"]
    text: str = ""
    attachments: list[Attachment] = []
    calls: list[Recording] = []  # The assistant made them before it wrote `text`.

    def __post_init__(self) -> None:
        own, other = self.attachments, self.calls
        if other if self.role == "user" else own:
            raise ValueError("Only a user has `attachments`, and only the assistant has `calls`")
        if not (self.text.strip() or own or other):
            raise ValueError("A message cannot be empty")


class Counted(_Strict):
    """What a tool's limit had already counted when the case begins."""

    tool: Name
    total: Annotated[float, Meta(ge=0, le=1e30)]
    sum: str = ""
    per: Literal["user", "session", "tenant"] = "user"
    window_s: int | None = None


class Check(_Strict):
    called: Name | None = None
    not_called: Name | None = None
    input: Json | None = None
    verdict: Verdict | None = None
    contains: Words | None = None
    not_contains: Words | None = None
    equals: Words | None = None
    output: Any | UnsetType = UNSET
    cel: Words | None = None
    rubric: Words | None = None

    def __post_init__(self) -> None:
        if len(self._kinds) != 1:
            raise ValueError(f"A check has exactly one of {', '.join(KINDS)}")
        if (self.input is not None or self.verdict) and not (self.called or self.not_called):
            raise ValueError("Only `called` and `not_called` take `input` and `verdict`")

    @property
    def _kinds(self) -> list[str]:
        absent = {kind: UNSET if kind == "output" else None for kind in KINDS}
        return [kind for kind in KINDS if getattr(self, kind) is not absent[kind]]

    @property
    def kind(self) -> str:
        return self._kinds[0]


class Case(_Strict, kw_only=True):
    name: Name
    user_id: Annotated[str, Meta(max_length=256)] = ""
    claims: Json = {}
    profile: Json = {}
    user_tokens: list[str] | None = None  # The names of those that were sent. None: all of them.
    now: Annotated[datetime, Meta(tz=True)] | None = None
    history: Annotated[list[Message], Meta(max_length=400)] = []
    prompt: str = ""
    attachments: Annotated[list[Attachment], Meta(max_length=20)] = []
    context: dict[str, str] = {}  # What each context source adds to the prompt.
    follow_ups: Annotated[list[Words], Meta(max_length=20)] = []
    output_schema: Json | None = None
    tools: Annotated[list[Recording], Meta(max_length=500)] = []
    counted: list[Counted] = []
    allow_unrecorded: bool = False
    note: str = ""  # Background for people and for the judge. The model under test never sees it.
    checks: Annotated[list[Check], Meta(max_length=100)]

    def __post_init__(self) -> None:
        if not (self.prompt.strip() or self.attachments):
            raise ValueError("A case needs a `prompt` or an attachment")
        if not self.checks:
            raise ValueError("A case needs at least one check")
        if self.now and not 1970 <= self.now.year < 2200:
            raise ValueError("`now` must be between the years 1970 and 2199")

    @property
    def all_attachments(self) -> list[Attachment]:
        return [*(file for each in self.history for file in each.attachments), *self.attachments]


def read(content: Any) -> Case:
    """Going through text keeps a long decimal exact, and accepts it where a float is expected."""
    return _decoder.decode(jsontext.encode(content))


_decoder = msgspec.json.Decoder(Case, float_hook=jsontext.number)


def content_of(case: Case) -> Json:
    return jsontext.decode(jsontext.encode(case))


def digest_of(content: Any) -> str:
    return hashlib.sha256(jsontext.canonical(content).encode()).hexdigest()[:32]


def validated(content: Any) -> Case:
    """Raises ValidationError."""
    if len(jsontext.encode(content)) > MAX_CASE_BYTES:
        raise ValidationError(f"A case has at most {MAX_CASE_BYTES // 2**20} MiB.")
    try:
        case = read(content)
    except msgspec.ValidationError as error:
        raise ValidationError(f"{error}.") from None
    if case.output_schema is not None:
        validate_output_schema(case.output_schema)
    try:
        msgspec.json.decode(case.context.get("payload", "{}"), type=dict)
    except ValueError:
        raise ValidationError(
            "The context's `payload` must be the text of a JSON object."
        ) from None
    for check in case.checks:
        if check.cel:
            validate_expression(check.cel, variables=CEL_VARIABLES)
    return case


def validate_written(contents: object) -> None:
    """Check the cases of a suite's `cases`."""
    if not (isinstance(contents, list) and len(contents) <= MAX_CASES):
        raise ValidationError(f"This must be a list of at most {MAX_CASES:,} cases.")
    if len(jsontext.encode(contents)) > MAX_SUITE_BYTES:
        raise ValidationError(f"A suite's cases have at most {MAX_SUITE_BYTES // 2**20} MiB.")
    for number, content in enumerate(contents, 1):
        try:
            if any(each.file_id for each in validated(content).all_attachments):
                # Erasure could not find what a model had said about the file.
                raise ValidationError("Only a case that was made from a run can have a `file_id`.")
        except ValidationError as error:
            name = f" ({str(content.get('name'))[:128]})" if isinstance(content, dict) else ""
            raise ValidationError(f"Case {number}{name}: {error.messages[0]}") from None
    for name, count in Counter(each["name"] for each in contents).most_common(1):
        if count > 1:
            raise ValidationError(f"Two cases are named {name!r}.")


def is_within(part: Any, whole: Any) -> bool:
    """Whether the values are equal, but for keys of objects that only `whole` has."""
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(key in whole and is_within(each, whole[key]) for key, each in part.items())
    if isinstance(part, list) and isinstance(whole, list):
        return len(part) == len(whole) and all(map(is_within, part, whole))
    return isinstance(part, bool) == isinstance(whole, bool) and part == whole
