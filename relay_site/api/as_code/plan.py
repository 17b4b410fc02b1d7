"""The plan: what applying a document changes, and which of those changes loosen something."""

from dataclasses import dataclass
from itertools import chain

from relay_site.api.as_code import loosening
from relay_site.api.as_code.exposure import exposed_tools
from relay_site.api.as_code.reading import title_of
from relay_site.api.as_code.sections import Entry, Key, Section
from relay_site.api.as_code.tool_changes import loosened_tools
from sessions_app.lib.jsontext import Json
from skills_app.catalog import Catalog


@dataclass
class Change:
    section: Section
    key: Key
    old: Entry | None
    new: Entry | None


def plan_of(changes: list[Change], before: Catalog, after: Catalog) -> Json:
    shown = {(each.section.noun, each.key): _shown(each) for each in changes}
    # The entry for a discovered tool's own settings, by the tool's name.
    own = {str((e.new or e.old).row): e.key for e in changes if e.section.noun == "discovered_tool"}  # type: ignore[union-attr]
    findings = chain(loosened_tools(before, after), exposed_tools(before, after))
    for kind, key, name, reason in findings if after is not before else ():
        if kind == "connector" and name in own:
            kind, key = "discovered_tool", own[name]
        elif kind == "connector" and name:
            reason = f"{name}: {reason}"
        # A server may have changed its tools, though its connector's entry is the same.
        change = shown.setdefault((kind, key), _change("update", kind, key, {}, []))
        if reason not in change["loosens"]:
            change["loosens"].append(reason)
    notes = [
        f"{title_of(each.section, each.key)} gets a secret that is not shown. Rotate it to see one."
        for each in changes
        if each.new and not each.old and _is_given_a_secret(each.new)
    ]
    loosens = any(each["loosens"] for each in shown.values())
    return {"changes": list(shown.values()), "loosens": loosens, "notes": notes}


def _is_given_a_secret(entry: Entry) -> bool:
    return bool(getattr(entry.row, "new_secret", ""))


def _shown(change: Change) -> Json:
    section, old, new = change.section, change.old, change.new
    fields: Json = {}
    if old and new:
        for name in new.changed_from(old):
            fields[name] = {"before": old.fields.get(name), "after": new.fields.get(name)}
            pairs = old.secrets.items() ^ new.secrets.items()
            if any(
                path[0] == name and path in old.secrets.keys() & new.secrets for path, _ in pairs
            ):
                fields[name]["secret_changed"] = True
    elif new:
        fields = {name: {"before": None, "after": v} for name, v in section.written(new).items()}
    action = "update" if old and new else "create" if new else "delete"
    before, after = (each.fields if each else None for each in (old, new))
    reasons = loosening.reasons(section.noun, before, after, list(fields))
    return _change(action, section.noun, change.key, fields, reasons)


def _change(action: str, kind: str, key: Key, fields: Json, loosens: list[str]) -> Json:
    name = " ".join(filter(None, key))
    return {"action": action, "kind": kind, "name": name, "fields": fields, "loosens": loosens}
