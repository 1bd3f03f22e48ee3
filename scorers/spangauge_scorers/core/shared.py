"""Parts that run after run repeats, and what is worked out from them only once.

Many runs hold the same object, so nobody may change it. A copy of one is a plain list or dict.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from spangauge_scorers.core.run import ToolDeclaration

P = TypeVar("P")
T = TypeVar("T")


class Toolset(list[ToolDeclaration]):
    """The `Run.tools` that an agent declares."""

    __slots__ = ("derived",)

    def __init__(self, tools: Iterable[ToolDeclaration]) -> None:
        super().__init__(tools)
        self.derived: dict[object, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class SharedExpectations(dict[str, Any]):
    """The `Run.expectations` that a reference gives."""

    __slots__ = ("derived",)

    def __init__(self, expectations: dict[str, Any]) -> None:
        super().__init__(expectations)
        self.derived: dict[object, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def once_if_shared(derive: Callable[[P], T]) -> Callable[[P], T]:
    """Keeps a function's result with the shared part that it was given. For any other it runs each time."""

    def remembered(part: P) -> T:
        if not isinstance(part, (Toolset, SharedExpectations)):
            return derive(part)
        if derive not in part.derived:
            part.derived[derive] = derive(cast(P, part))
        result: T = part.derived[derive]
        return result

    return remembered
