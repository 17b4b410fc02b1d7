"""A stored secret goes only to the host for which it was entered."""

from typing import Any, ClassVar

from skills_app.network.validators import same_origin


class SendsSecrets:
    """A row that sends its `secret_fields` to the URL in its `url_field`."""

    url_field: ClassVar[str]
    secret_fields: ClassVar[tuple[str, ...]]

    def secrets_that_would_move(self, changes: dict[str, Any]) -> list[str]:
        """Those that must be entered again if these fields are changed."""
        stored = [name for name in self.secret_fields if getattr(self, name)]
        return [] if self.keeps_host(changes) else stored

    def keeps_host(self, changes: dict[str, Any]) -> bool:
        url = getattr(self, self.url_field)
        new = changes.get(self.url_field, url)
        return new == url or same_origin(url, new)
