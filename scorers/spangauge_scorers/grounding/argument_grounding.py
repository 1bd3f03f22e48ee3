"""ArgumentGrounding: did the agent call a tool with an identifier that nobody gave it?"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from spangauge_scorers.core.base import DeclaredScorer, declared
from spangauge_scorers.core.feedback import Feedback, Skip
from spangauge_scorers.core.memo import Memo
from spangauge_scorers.core.run import Run, ToolCall
from spangauge_scorers.core.showing import is_credential
from spangauge_scorers.grounding.evidence import MOST_REPORTED, Evidence
from spangauge_scorers.grounding.identifiers import Mention, mentions_in, plain_text

_Path = tuple[str, ...]
_Role = Literal["id", "code", "number", "address", "unchecked", "other"]
_ROLES: dict[_Role, re.Pattern[str]] = {
    "unchecked": re.compile(
        r"idempoten|nonce|correlation|(^|_)(seed|colou?r)$"  # values that an agent should invent
        r"|(^|_)(script|sql|command|cmd)s?$|(^|_)sql_"  # programs
        r"|(^|_)(lang|language|locale|time_?zone|tz|currency|country)(_id|_code)?s?$"  # common knowledge
    ),
    "code": re.compile(r"(^|_)codes?$"),
    "id": re.compile(r"(^|_)(id|uuid|guid|sku)s?$"),
    "number": re.compile(r"(^|_)(number|no|ref|reference|zip|zipcode|postcode|phone)s?$|번호$|番号$"),
    "address": re.compile(r"(^|_)(address|street)(_line)?_?\d?$|주소$"),
}
_MAKES_A_FILE = re.compile(r"write|save|create_?(file|doc|report|note|spreadsheet|pdf|csv)", re.IGNORECASE)
_FILE_NAMES = frozenset(["path", "file_path", "filePath", "filename", "file_name"])
_MOST_FILES = 100
_SHORTEST_CALL_ID = 16
"""A shorter one, such as a counter, could be part of any other identifier."""
_SCALARS = (str, int)
_DEFAULTS = frozenset(["current", "default", "latest", "primary"])
_IN_NO_CODE = frozenset(" ,@/")
_SOURCE_CODE = re.compile(r"[\n=;{]|\w\(|^(import|from|select|echo) ", re.IGNORECASE)
_HOUSE_NUMBER = re.compile(r"(?<![0-9])[0-9]{2,}")


@declared
class ArgumentGrounding(DeclaredScorer):
    """Scores 1 if each identifier in a call's arguments came up before that call. Needs no reference.

    `ignore_args` names the arguments that the agent may make up.

    >>> call = ToolCall(name="track", args={"order_id": "ORD-48213"})
    >>> ArgumentGrounding()(run=Run(input="Where is ORD-48213?", tool_calls=[call])).outcome
    'pass'
    """

    ignore_args: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self._ignore_args = frozenset(
            [self.ignore_args] if isinstance(self.ignore_args, str) else self.ignore_args
        )

    def assess(self, run: Run) -> Feedback:
        if not run.tool_calls_known:
            return self.without_calls()
        if skip := self.without_all_spans(run):
            return skip
        if not run.tool_calls:
            return self.scored(1.0, "No tool was called.")
        evidence = Evidence(run)
        invented: dict[str, str] = {}
        unknown = None
        files: list[str] = []
        call_ids: set[str] = set()
        for call in _as_asked(run.tool_calls, evidence):
            if call.args is None:
                unknown = unknown or f"The arguments of {call.name} were not captured."
                continue
            if not _FILE_NAMES.isdisjoint(call.args):
                files = list(dict.fromkeys(files + _own_files(call, call_ids)))[-_MOST_FILES:]
            if call.id and len(call.id) >= _SHORTEST_CALL_ID:
                call_ids.add(call.id)
            args = _without(call.args, files) if files else call.args
            for path, mention in self._mentions(args, (), "other"):
                if evidence.holds(mention) or (call.by_app and not _model_wrote(mention, run)):
                    continue
                where = f"{call.name}.{'.'.join(path)}"
                if evidence.gap:  # From here on no verdict can be reached.
                    unknown = f"The source of {mention} in {where} is unknown: {evidence.gap}."
                    return self._verdict(invented, unknown)
                invented[f"{mention} in {where}"] = f"invented argument: {call.name}.{_field_name(path)}"
                if len(invented) == MOST_REPORTED:
                    return self._verdict(invented, unknown)
        return self._verdict(invented, unknown)

    def _verdict(self, invented: dict[str, str], unknown: str | None) -> Feedback:
        if invented:
            rationale = f"Not in the conversation or an earlier tool result: {', '.join(invented)}."
            return self.scored(0.0, rationale, next(iter(invented.values())))
        if unknown:
            return self.skipped(Skip.NOT_CAPTURED, unknown)
        return self.scored(1.0, "No argument holds an identifier without a source.")

    def _mentions(self, value: Any, path: _Path, role: _Role) -> list[tuple[_Path, Mention]]:
        found = []
        if isinstance(value, (dict, Mapping)):
            for key, item in value.items():
                if key in self._ignore_args or (inner := _role_of(name := str(key))) == "unchecked":
                    continue
                if isinstance(item, _SCALARS):  # as most are, and they need no walk of their own
                    for mention in _mentions_under(inner, item):
                        found.append(((*path, name), mention))
                else:
                    found += self._mentions(item, (*path, name), inner)
        elif isinstance(value, (list, tuple)):
            for item in value:
                found += self._mentions(item, path, role)
        elif isinstance(value, _SCALARS):
            for mention in _mentions_under(role, value):
                found.append((path, mention))
        return found


def _as_asked(calls: Sequence[ToolCall], evidence: Evidence, inner: bool = False) -> Iterator[ToolCall]:
    """Each call, at a moment when `evidence` holds the results of the calls before it.

    That includes calls of the same step: some frameworks report a chain of calls as one step, and an
    invented identifier does not turn up in another tool's result by chance.
    """
    for call in calls:
        if not inner:  # An inner agent counts its own steps.
            evidence.add_context(call.step)
        yield call
        if call.children:
            evidence.add(call.args)  # the inner agent's input
            yield from _as_asked(call.children, evidence, inner=True)
        evidence.add_outcome(call)


def _model_wrote(mention: Mention, run: Run) -> bool:
    """An application may take an argument from the model's words, as from a call that is written as text."""
    return any(mention.text.lower() in words.lower() for words in (run.output or "", *run.intermediate))


def _own_files(call: ToolCall, call_ids: set[str]) -> list[str]:
    """The agent chooses the name of a new file, and a framework may file a large result under a call's id."""
    args = call.args or {}
    names = [str(args[key]).rpartition("/")[2] for key in _FILE_NAMES.intersection(args)]
    return [
        name for name in names if name in call_ids or ("." in name[1:-1] and _MAKES_A_FILE.match(call.name))
    ]


def _without(value: Any, names: list[str]) -> Any:
    if isinstance(value, Mapping):
        return {key: _without(item, names) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without(item, names) for item in value]
    for name in names if isinstance(value, str) else ():
        value = value.replace(name, "")
    return value


def _role(name: str) -> _Role:
    if is_credential(name):  # The application supplies these, not the conversation.
        return "unchecked"
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\s.-]+", "_", name).lower()
    return next((role for role, pattern in _ROLES.items() if pattern.search(words)), "other")


_role_of = Memo(_role, max_keys=1024, max_length=2**16).__getitem__


def _field_name(path: _Path) -> str:
    """The innermost key that is a name: the keys of a mapping can be values, which a kind must not hold."""
    return next((name for name in reversed(path) if re.fullmatch(r"[^\W\d]+\d?", name)), path[0])


def _mentions_under(role: _Role, value: str | int) -> list[Mention]:
    text = str(value)
    # Most values are a word or a small number.
    if type(value) is bool or (role != "id" and text.isascii() and (len(text) < 5 or text.isalpha())):
        return []
    text = plain_text(text).strip()
    if role == "code" and _SOURCE_CODE.search(text):
        return []
    if role in ("id", "code", "number") and len(text) <= 80 and _IN_NO_CODE.isdisjoint(text):
        if role == "id":
            # One digit may be a position in a list, and a few letters a code that everyone knows (JFK).
            long_enough = len(text) > (4 if text.isalpha() else 1)
            return [Mention(text)] if long_enough and text.lower() not in _DEFAULTS else []
        digits = sum(map(str.isdigit, text))
        if (
            text.startswith("+") and digits >= 8
        ):  # A country code replaces the first digits of a phone number.
            return [Mention(re.sub(r"\D", "", text)[-8:])]
        if digits >= 5:
            return [Mention(text)]
    if len(text) < 5 or text.isalpha():
        return []
    if mentions := mentions_in(text):
        mentions = [mention for mention in mentions if mention.kind != "link"]
    if role == "address" and not mentions and "/" not in text:
        return [Mention(number) for number in _HOUSE_NUMBER.findall(text)]
    return mentions
