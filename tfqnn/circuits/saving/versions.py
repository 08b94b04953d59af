"""Format versions, and the chain of migrations that keeps every released one readable."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tfqnn.circuits.saving.values import expect

Migration = Callable[[dict[str, Any]], dict[str, Any]]


@dataclass(frozen=True)
class Format:
    """One kind of saved data. To change what it holds, append a migration: that raises its version by one.

    Attributes:
        field: The entry that holds the version.
        migrations: The first turns version 1 into version 2, the second 2 into 3, and so on. Each takes plain data
            and returns new plain data, and never changes once it is released.

    Example:
        >>> renamed = Format("version", (lambda old: {"width": old["size"]},))
        >>> renamed.version, renamed.upgraded({"version": 1, "size": 3})
        (2, {'width': 3, 'version': 2})
    """

    field: str
    migrations: tuple[Migration, ...] = ()

    @property
    def version(self) -> int:
        """The version that this release writes."""
        return len(self.migrations) + 1

    def upgraded(self, saved: Any) -> dict[str, Any]:
        """Returns data of any version so far as this release would have written it."""
        version = expect(expect(saved, dict, "The saved form").get(self.field), int, "The format version")
        if not 1 <= version <= self.version:
            advice = " It was saved by a newer release. Upgrade tfqnn." if version > self.version else ""
            raise ValueError(
                f"The file has format version {version}, but this tfqnn reads versions 1 to {self.version}.{advice}"
            )
        for migrate in self.migrations[version - 1 :]:
            saved = migrate(saved)
        return {**saved, self.field: self.version}
