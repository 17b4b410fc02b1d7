"""The three ways to decide a call. A field that the reviewer leaves alone keeps its exact value."""

import re
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils.text import normalize_newlines

from relay_site.api.approvals import MAX_COMMENT
from relay_site.review.call import description_of, editable_part_of, property_of
from relay_site.review.legible import escaped_json, has_hidden, revealed
from runs_app import service
from runs_app.models import Approval
from sessions_app.auth.roles import actor_of
from sessions_app.errors import RelayError
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from sessions_app.lib.typed import parse_json

MAX_FIELDS = 40  # a larger input is edited as one JSON text
MAX_ONE_LINE = 70
ABSENT: Any = object()


class DecisionForm(forms.Form):
    approves = True
    comment = forms.CharField(
        label="Comment (optional)",
        required=False,
        max_length=MAX_COMMENT,
        widget=forms.TextInput({"autocomplete": "off"}),
    )
    # Of the input on the page, so that nobody approves an edit that was made after it was loaded.
    input_digest = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, data: Any, approval: Approval) -> None:
        super().__init__(data, initial={"input_digest": approval.input_digest}, label_suffix="")
        self.approval = approval

    def decide(self, user: Any) -> bool:
        """Record the decision and return True, or return False with the errors on the form."""
        if not self.is_valid():
            return False
        is_pending = self.approval.status == "pending"
        if self.approves and is_pending and (obstacle := service.why_cannot_run(self.approval)):
            self.add_error(None, obstacle)
            return False
        decision = service.Decision(
            self.approves,
            actor_of(user),
            user_id=user.pk,
            tool_call_id=self.approval.pk,
            input=self.edited_input(),
            comment=normalize_newlines(self.cleaned_data["comment"]),
            input_digest=self.cleaned_data["input_digest"],
        )
        service.decide(self.approval.tenant, self.approval.run_id, decision)
        return True

    def agrees_with(self, decided: Approval) -> bool:
        """Whether the call's input is now the one that this form was about."""
        if (edited := self.edited_input()) is not None:
            return edited == editable_part_of(decided)[0]
        seen = self.cleaned_data["input_digest"] or decided.digest_of(decided.input)
        return not self.approves or seen == decided.input_digest

    def edited_input(self) -> Json | None:
        return None


class RejectForm(DecisionForm):
    approves = False
    comment = forms.CharField(
        label="Reason",
        help_text="The agent is told, and may pass it on to the user.",
        required=False,
        max_length=MAX_COMMENT,
        widget=forms.Textarea({"rows": 3, "autofocus": True}),
    )


class EditForm(DecisionForm):
    def __init__(self, data: Any, approval: Approval) -> None:
        super().__init__(data, approval)
        input, schema = editable_part_of(approval)
        names = list(input | schema.get("properties", {}))
        # Numbered, because a property's name may be anything, `comment` included.
        self._names = {f"field-{at}": name for at, name in enumerate(names)}
        if 0 < len(names) <= MAX_FIELDS:
            fields = {key: _field_for(name, input, schema) for key, name in self._names.items()}
        else:
            fields = {"input": _JsonValue(input, label="Input", types={"object"})}
        next(iter(fields.values())).widget.attrs["autofocus"] = True
        self.fields = fields | self.fields

    def clean_input(self) -> Json:
        if not isinstance(input := self.cleaned_data["input"], dict):
            raise ValidationError("The input must be a JSON object.")
        return input

    def edited_input(self) -> Json:
        values = self.cleaned_data
        if "input" in values:
            return values["input"]
        return {name: values[key] for key, name in self._names.items() if values[key] is not ABSENT}

    def decide(self, user: Any) -> bool:
        try:
            return super().decide(user)
        except RelayError as error:
            if not (error.details and "input" in error.details):
                raise
            self._add_problem(error.details["input"][0])
            return False

    def _add_problem(self, problem: str) -> None:
        """Show a validation error beside the field whose name it starts with."""
        place = problem.partition(": ")[0]
        named = (key for key, name in self._names.items() if f"{place}.".startswith(f"{name}."))
        key = next(named, None)
        self.add_error(key if key in self.fields else None, problem.removeprefix("input: "))


class _Value(forms.Field):
    """One value of the input, as text. `types` are the JSON types that its schema names."""

    def __init__(
        self, value: Any, *, types: set[str], is_optional: bool = False, **options: Any
    ) -> None:
        self._value, self._types, self._is_optional = value, types, is_optional
        text = "" if value is ABSENT else self.to_text(value)
        super().__init__(initial=text, required=False, widget=self.control(text), **options)

    def to_text(self, value: Any) -> str:
        return normalize_newlines(value or "")

    def read(self, text: str) -> Any:
        return jsontext.clean_text(text)

    def control(self, text: str) -> forms.Widget:
        attrs = {"autocomplete": "off", "autocapitalize": "off", "spellcheck": "false"}
        if "\n" in text or len(text) > MAX_ONE_LINE:
            rows = min(text.count("\n") + 1 + len(text) // MAX_ONE_LINE, 14)
            return forms.Textarea(attrs | {"rows": rows})
        return forms.TextInput(attrs)

    def clean(self, value: str | None) -> Any:
        if value is None or (text := normalize_newlines(value)) == self.initial:
            return self._value
        if not text and self._is_optional:
            return ABSENT
        return None if not text and "null" in self._types else self.read(text)


class _JsonValue(_Value):
    def to_text(self, value: Any) -> str:
        return escaped_json(value)

    def read(self, text: str) -> Any:
        try:
            with_zero = re.sub(r"\A\s*(-?)\.(?=\d)", r"\g<1>0.", text)  # JSON lacks .5
            return parse_json(with_zero, exact=True)
        except ValueError as error:
            if type(self._value) in (int, float) or self._types & {"number", "integer"}:
                raise ValidationError("Enter a number, such as 1250.5.") from None
            is_free = not self._types and self._value in (None, ABSENT)
            if is_free and not text.lstrip().startswith(("{", "[", '"')):
                return super().read(text)
            raise ValidationError(str(error)) from None


class _Choice(_JsonValue):
    def __init__(self, value: Any, choices: list[Any], **options: Any) -> None:
        self._choices = choices
        super().__init__(value, **options)

    def control(self, text: str) -> forms.Widget:
        texts = [*([""] if self._is_optional else []), *map(self.to_text, self._choices), text]
        return forms.Select(None, [(each, each.strip('"') or "—") for each in dict.fromkeys(texts)])


def _field_for(name: str, input: Json, schema: Json) -> _Value:
    value, own = input.get(name, ABSENT), property_of(schema, name)
    alternatives = own.get("anyOf") or own.get("oneOf") or [own]
    variants = [each for each in alternatives if isinstance(each, dict)]
    types = {name for each in (own, *variants) for name in _as_list(each.get("type", []))}
    options: Json = {
        "types": types,
        "label": revealed(name) or '""',
        "help_text": revealed(description_of(schema, name)),
        "is_optional": name not in schema.get("required", ()),
    }
    filled = [each for each in variants if each.get("type") != "null"]
    choices = own.get("enum") or (filled[0].get("enum") if len(filled) == 1 else None)
    if not choices and (isinstance(value, bool) or types - {"null"} == {"boolean"}):
        choices = [True, False]
    if choices:
        return _Choice(value, [*choices, None] if "null" in types else choices, **options)
    is_text = "string" in types if value in (None, ABSENT) else isinstance(value, str)
    # Text with hidden characters is edited as JSON, where they show as escapes.
    return (_Value if is_text and not has_hidden(value) else _JsonValue)(value, **options)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


FORMS = {"approve": DecisionForm, "edit": EditForm, "reject": RejectForm}
