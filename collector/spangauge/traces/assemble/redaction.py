"""What assembly asks of redaction, for spans that are saved before their run is whole."""

from collections.abc import Callable, Collection, Container, Iterable, Mapping
from typing import Any, NamedTuple, Protocol, TypeVar

from spangauge_scorers import Run

T = TypeVar("T")
Seals = Mapping[str, set[bytes]]
"""By the digest of a placeholder: what recognises the value behind it, and does not give it away."""


class NewValues(NamedTuple):
    spellings: Collection[str]
    occur_in: Callable[[str], bool]


class Redacted(NamedTuple):
    value: list[Any]
    seals: Seals
    """One entry for each placeholder in `value`."""
    new: NewValues | None = None
    """The values that had no seal yet, if any."""


class Redaction(Protocol):
    def value(self, value: T) -> T:
        """Redacts a value on its own."""

    def pieces(self, value: list[Any], seals: Seals, also: Iterable[str], names: Container[str]) -> Redacted:
        """Hides what it finds, and what stands behind the placeholders in `value` and those in `also`.

        `names` are those of agents, tools and steps. A private argument's name does not hide them.
        """

    def finished(self, run: Run, seals: Seals) -> Run:
        """Takes a run that was rebuilt from redacted pieces and their seals, and gives it as it is stored."""


class NoRedaction:
    def value(self, value: T) -> T:
        return value

    def pieces(self, value: list[Any], seals: Seals, also: Iterable[str], names: Container[str]) -> Redacted:
        return Redacted(value, {})

    def finished(self, run: Run, seals: Seals) -> Run:
        return run


def joined(*many: Seals) -> Seals:
    seals: dict[str, set[bytes]] = {}
    for each in many:
        seals |= {digest: seals[digest] | more if digest in seals else more for digest, more in each.items()}
    return seals
