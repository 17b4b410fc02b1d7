"""The one exception for failures that a caller is told about, and the codes that it carries."""

from typing import Any

_STATUS_AND_TYPE = {
    "invalid_body": (400, "invalid_request_error"),
    "unknown_model": (400, "invalid_request_error"),
    "prompt_too_long": (400, "invalid_request_error"),
    "unsupported_file": (400, "invalid_request_error"),
    "unauthorized": (401, "authentication_error"),
    "forbidden": (403, "permission_error"),
    "not_found": (404, "not_found_error"),
    "method_not_allowed": (405, "invalid_request_error"),
    "session_busy": (409, "invalid_request_error"),
    "idempotency_conflict": (409, "invalid_request_error"),
    "already_decided": (409, "invalid_request_error"),
    "already_replaced": (409, "invalid_request_error"),
    "version_conflict": (412, "invalid_request_error"),
    "input_changed": (409, "invalid_request_error"),
    "not_confirmed": (409, "invalid_request_error"),
    "body_too_large": (413, "invalid_request_error"),
    "rate_limited": (429, "rate_limit_error"),
    "quota_exceeded": (429, "tenant_quota_error"),
    "internal": (500, "internal_error"),
    "provider_failure": (502, "provider_error"),
    "invalid_output": (502, "provider_error"),
    "unavailable": (503, "internal_error"),
}


class RelayError(Exception):
    """A failure with a code from the API's table, and a message that is safe to show."""

    def __init__(
        self,
        code: str,
        message: str,
        *,
        details: dict[str, Any] | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.code, self.message = code, message
        self.details, self.retry_after = details, retry_after
        self.status, self.type = _STATUS_AND_TYPE["not_found" if "not_found" in code else code]


def not_found(noun: str, name: object) -> RelayError:
    return RelayError(f"{noun}_not_found", f"There is no {noun.replace('_', ' ')} {name!r}.")


def invalid(field: str, problem: str) -> RelayError:
    return RelayError("invalid_body", f"{field}: {problem}", details={field: [problem]})


def internal() -> RelayError:
    return RelayError("internal", "Relay hit a fault of its own. The server's log has the cause.")


def unavailable() -> RelayError:
    return RelayError(
        "unavailable", "The database is unavailable. Try again shortly.", retry_after=2
    )
