"""What admission knows of the sessions that a batch of requests is for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from runs_app.journal import TranscriptVersion
from runs_app.run_requests import PreparedRun
from sessions_app.database import bulk
from sessions_app.lib.ids import new_id
from sessions_app.models import Session

_SESSIONS = f"""
    SELECT app_id, name, id, user_id, title, is_named_by_client, needs_rewind, trims, (
        SELECT coalesce(max(position) + 1, 0) FROM sessions_app_message
        WHERE session_id = session.id
    ), EXISTS (
        SELECT 1 FROM runs_app_run WHERE session_id = session.id AND status IN ('queued', 'running')
            AND kind <> 'call'
    ), (
        SELECT id FROM runs_app_run WHERE session_id = session.id ORDER BY id DESC LIMIT 1
    )
    FROM sessions_app_session session WHERE app_id {bulk.ANY} AND name {bulk.ANY}
"""


@dataclass
class SessionState:
    """A session, and whether it has a run that is running or queued."""

    session: Session
    transcript_version: TranscriptVersion
    is_busy: bool = False
    last_run_id: str | None = None  # A session's runs start in the order of their ids.


def _state_of(row: tuple[Any, ...]) -> SessionState:
    """The row is one of `_SESSIONS`."""
    app_id, name, id, user_id, title, by_client, needs_rewind, trims, length, *turns = row
    session = Session(id=id, app_id=app_id, name=name, user_id=user_id, title=title)
    session.is_named_by_client, session.needs_rewind = bool(by_client), bool(needs_rewind)
    return SessionState(session, TranscriptVersion(trims, length), *turns)


class SessionStates:
    def __init__(self, prepared_runs: list[PreparedRun]) -> None:
        """The query goes out with the commit's next read, which saves a round trip."""
        app_ids = list({prepared.caller.app.pk for prepared in prepared_runs})
        names = [prepared.request.session for prepared in prepared_runs if prepared.request.session]
        self._rows = bulk.select_later(_SESSIONS, app_ids, names)

    @cached_property
    def _states(self) -> dict[tuple[int, str | None], SessionState]:
        return {(row[0], row[1]): _state_of(row) for row in self._rows}

    def of(self, prepared: PreparedRun) -> SessionState:
        """The request's session, or a new one. Raises RelayError if it is another user's."""
        app, name = prepared.caller.app, prepared.request.session
        if state := self._states.get((app.pk, name)):
            state.session.check_user(
                prepared.request.user_id, exactly=bool(prepared.caller.token_claims)
            )
            return state
        id = new_id("ses")
        by_client = prepared.caller.names_itself(name)
        session = Session(id=id, app_id=app.pk, name=name or id, is_named_by_client=by_client)
        return SessionState(session, TranscriptVersion())

    def add(self, state: SessionState) -> None:
        self._states[state.session.app_id, state.session.name] = state
