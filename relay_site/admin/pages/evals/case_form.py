"""The form of a case. Its lists are tables, and its values are written as `name: value` lines."""

from typing import Any

import yaml
from django import forms
from django.core.exceptions import ValidationError
from django.utils.text import normalize_newlines

from relay_site.admin.base.forms import Themed
from relay_site.admin.base.rows import Column, RowsField
from relay_site.remote.files import as_yaml
from runs_app.evals import cases
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from skills_app.tools.openapi import yaml12

Row = dict[str, str]

CONFLICT = "Someone changed this case while you had it open. Reload the page to see their version."
_TEXTS = ("name", "prompt", "user_id", "now", "note")
_VALUES = ("claims", "profile", "output_schema")
_RARE = ("attachments", "context", "counted", "user_tokens")
_VERDICTS = ("any", "allow", "deny", "confirm", "review")
_ANSWERS: dict[str, Json] = {
    "result": {},
    "error": {"is_error": True},
    "rejected": {"is_rejected": True},
    "lookup": {"for_lookup": True},
    "lookup error": {"for_lookup": True, "is_error": True},
}


def _area(help_text: str = "", rows: int = 2, **options: Any) -> forms.CharField:
    widget = forms.Textarea({"rows": rows})
    return forms.CharField(required=False, widget=widget, help_text=help_text, **options)


class CaseForm(Themed, forms.Form):
    name = forms.CharField(max_length=128)
    history = RowsField(
        Column("role", "Who", ("user", "assistant"), "16%"),
        Column("text", "Text"),
        Column("more", "Calls or attachments", width="32%"),
        label="Earlier messages",
        help_text="They are given to the model as they stand here.",
    )
    prompt = _area(rows=3)
    follow_ups = RowsField(
        Column("text", "The user then says"), help_text="The model answers each in its turn."
    )
    tools = RowsField(
        Column("tool", "Tool", width="20%"),
        Column("input", "For the input"),
        Column("kind", "Answer", tuple(_ANSWERS), "15%"),
        Column("output", "Output"),
        label="Recordings",
        help_text="Write one “name: value” on each line. A blank input fits every call.",
    )
    allow_unrecorded = forms.BooleanField(
        required=False, label="A call with no recording does not fail the case"
    )
    checks = RowsField(
        Column("kind", "Check", cases.KINDS, "18%"),
        Column("value", "Tool, text, expression or rubric"),
        Column("input", "With the input", width="24%"),
        Column("verdict", "Policy's verdict", _VERDICTS, "14%"),
        help_text="The last two columns are for called and not_called. A model judges a rubric.",
    )
    note = _area("Background for you and for the judge. The model under test never sees it.")
    user_id = forms.CharField(required=False, label="User")
    claims = _area("One “name: value” on each line.")
    profile = _area("One “name: value” on each line.")
    now = forms.CharField(required=False, label="Time", help_text="Such as 2026-03-01T09:00:00Z.")
    output_schema = _area("A JSON Schema, in place of the skill's.")
    more = _area(f"In YAML: {', '.join(_RARE)}.", label="Further settings")

    def __init__(self, data: Any, content: Json) -> None:
        # What each shown text stands for, so that a cell that is left alone keeps its exact value.
        self._values: dict[str, Any] = {}
        self._texts: dict[str, str] = {}
        self._digest = cases.digest_of(content)
        super().__init__(data, initial=self._initial(content))

    def seen_input(self) -> str:
        seen = self.data.get("_seen", self._digest)
        return forms.HiddenInput().render("_seen", seen)

    def _initial(self, content: Json) -> Json:
        history = [
            {
                "role": each["role"],
                "text": self._show_text(each.get("text", "")),
                "more": self._show(_only(each, "calls", "attachments") or None),
            }
            for each in content.get("history", ())
        ]
        return {
            **{name: self._show_text(content.get(name) or "") for name in _TEXTS},
            **{name: self._show(content.get(name)) for name in _VALUES},
            "history": history,
            "follow_ups": [{"text": self._show_text(e)} for e in content.get("follow_ups", ())],
            "tools": list(map(self._recording_row, content.get("tools", ()))),
            "checks": list(map(self._check_row, content.get("checks", ()))),
            "allow_unrecorded": content.get("allow_unrecorded", False),
            "more": self._show(_only(content, *_RARE) or None),
        }

    def _recording_row(self, recording: Json) -> Row:
        flags = {name: True for name, value in recording.items() if value is True}
        fitting = [kind for kind, wanted in _ANSWERS.items() if wanted.keys() <= flags.keys()]
        values = {name: self._show(recording.get(name)) for name in ("input", "output")}
        return {"tool": recording["tool"], "kind": fitting[-1], **values}

    def _check_row(self, check: Json) -> Row:
        kind = next((each for each in cases.KINDS if check.get(each) is not None), "output")
        value = self._show(check[kind]) or "null" if kind == "output" else check[kind]
        return {
            "kind": kind,
            "value": self._show_text(value),
            "input": self._show(check.get("input")),
            "verdict": check.get("verdict") or "any",
        }

    def _show(self, value: Any) -> str:
        if value is None:
            return ""
        try:
            text = as_yaml(value).removesuffix("\n...\n").strip()
        except yaml.YAMLError:  # It has a number that is too long for a float.
            text = jsontext.dumps(value)
        self._values[text] = value
        return text

    def _show_text(self, text: str) -> str:
        self._texts[shown := normalize_newlines(text).strip()] = text
        return shown

    def _text(self, shown: str) -> str:
        return self._texts.get(shown := normalize_newlines(shown), shown)

    def _value(self, shown: str, place: str, *, is_mapping: bool = True) -> Any:
        if not (shown := normalize_newlines(shown)) or shown in self._values:
            return self._values.get(shown)
        try:
            value = yaml12.parse(shown.encode(), strict=True, max_values=100_000)
        except (yaml.YAMLError, ValueError):
            problem = "cannot be read. Put a text that has a colon or a bracket in quotes"
            raise ValidationError(f"{place} {problem}.") from None
        if is_mapping and not isinstance(value, dict):
            raise ValidationError(f"{place} needs one “name: value” on each line.")
        return value

    def clean(self) -> None:
        if self.data.get("_seen", self._digest) != self._digest:
            raise ValidationError(CONFLICT)
        if self.errors:
            return
        data = self.cleaned_data
        content = {
            **{name: self._text(data[name]) for name in _TEXTS},
            **{name: self._value(data[name], str(self[name].label)) for name in _VALUES},
            "history": list(map(self._message, data["history"])),
            "follow_ups": [self._text(each["text"]) for each in data["follow_ups"]],
            "tools": list(map(self._recording, data["tools"])),
            "checks": list(map(self._check, data["checks"])),
            "allow_unrecorded": data["allow_unrecorded"],
        }
        content = {name: each for name, each in content.items() if each or name == "checks"}
        more = self._value(data["more"], "Further settings") or {}
        self.content = cases.content_of(cases.validated(more | content))

    def _message(self, row: Row) -> Json:
        more = self._value(row["more"], "A message's last column") or {}
        return more | {"role": row["role"], "text": self._text(row["text"])}

    def _recording(self, row: Row) -> Json:
        input = self._value(row["input"], f"The input of {row['tool']}")
        output = self._value(row["output"], f"The output of {row['tool']}", is_mapping=False)
        return {"tool": row["tool"], "input": input, "output": output, **_ANSWERS[row["kind"]]}

    def _check(self, row: Row) -> Json:
        kind, value = row["kind"], self._text(row["value"])
        return {
            kind: self._value(value, "An output", is_mapping=False) if kind == "output" else value,
            "input": self._value(row["input"], "A check's input"),
            "verdict": None if row["verdict"] == "any" else row["verdict"],
        }


def _only(content: Json, *names: str) -> Json:
    return {name: content[name] for name in names if name in content}
