"""A database's URL, taken apart by us so that the driver never reads an option from it."""

from django.core.exceptions import ValidationError
from yarl import URL

from skills_app.network.validators import validate_no_environment

TLS_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_FORM = "Write it as postgres://user:password@host:5432/database"


def parameters_of(text: str) -> dict[str, str]:
    """The URL as libpq's parameters. No message quotes it, since it holds the password."""
    validate_no_environment(text)
    try:
        url = URL(text)
        host, port, database = url.raw_host or "", url.port or 5432, url.path.removeprefix("/")
    except ValueError:
        raise ValidationError(
            f"This is not a URL. {_FORM}, with / ? # @ percent-encoded."
        ) from None
    if url.scheme not in ("postgres", "postgresql") or not (host and url.user and database):
        raise ValidationError(f"The URL needs a user, a host and a database. {_FORM}")
    if url.fragment or not all(each.isalnum() or each in ".-_:" for each in host):
        raise ValidationError(f"The URL must name one host, and no socket. {_FORM}")
    if options := url.query.keys() - {"sslmode"}:
        raise ValidationError(f"The only option is sslmode. Remove {min(options)}.")
    if (mode := url.query.get("sslmode", "prefer")) not in TLS_MODES:
        raise ValidationError(f"sslmode is one of {', '.join(TLS_MODES)}.")
    account = {"user": url.user, "password": url.password or ""}
    # libpq would stop reading there, and so lose the checked address and every fixed option.
    if any("\0" in each for each in (database, *account.values())):
        raise ValidationError("The URL cannot hold %00.")
    return {"host": host, "port": str(port), "dbname": database, "sslmode": mode, **account}
