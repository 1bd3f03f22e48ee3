"""A Run as it is stored: compressed JSON, less what other runs repeat, which it names by the ids of pieces.

Each row of `runs` and of `kept_runs` counts as a use of its pieces, so delete rows with `delete_runs`.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, Generic, TypeVar

import msgspec
import sqlalchemy as sa

from spangauge.base.text import loads
from spangauge.store.db.compression import compress_body, decompress
from spangauge.store.db.database import chunks
from spangauge.store.db.schema import kept_entries, kept_runs, runs
from spangauge.store.runs.history import turns_of
from spangauge.store.runs.pieces import add_pieces, count_uses, read_pieces, release_pieces
from spangauge_scorers import Run
from spangauge_scorers.core.memo import Memo
from spangauge_scorers.core.run import Message, ToolCall, ToolDeclaration, Usage
from spangauge_scorers.core.shared import once_if_shared

P = TypeVar("P")

SHORTEST_SHARED_TEXT = 256
PASSAGE_BYTES = 1024


class _CallOutline(msgspec.Struct, gc=False):
    name: str
    children: list["_CallOutline"] = []

    def as_tool_call(self) -> ToolCall:
        return ToolCall(name=self.name, children=[each.as_tool_call() for each in self.children])


class RunSummary(msgspec.Struct, kw_only=True, gc=False):
    """The fields of a Run that statistics need. Decoding skips the bulk: history, arguments and results."""

    id: str
    version: str | None
    model: str | None
    session_id: str | None
    instructions: str | None
    attributes: dict[str, str]
    duration_s: float | None
    complete: bool
    partial: bool
    paused: bool = False
    error: str | None
    input: str | None = None
    output: str | None
    answer_unseen: bool = False
    guardrail: str | None = None
    limit: str | None = None
    steps: int | None
    usage: Usage
    usage_partial: bool
    usage_by_model: dict[str, Usage] = {}
    cost_usd: float | None = None
    team: str | None = None
    tool_calls: list[_CallOutline]

    def as_run(self) -> Run:
        calls = [each.as_tool_call() for each in self.tool_calls]
        return Run(**{**msgspec.structs.asdict(self), "tool_calls": calls})


class _Hinted(msgspec.Struct, gc=False):
    content_hint: str | None = None


class _Figures(msgspec.Struct, kw_only=True, gc=False):
    """The least of a Run from which the measures that versions are compared on can be taken."""

    session_id: str | None
    duration_s: float | None
    complete: bool
    partial: bool
    paused: bool = False
    error: str | None
    usage: Usage
    usage_partial: bool
    cost_usd: float | None = None


class _Shared(msgspec.Struct, Generic[P], array_like=True, gc=False):
    """The pieces of a run, as contents or as ids. A field without pieces stands in the run itself."""

    instructions: list[P] = []
    tools: list[P] = []
    history: list[P] = []
    """One for each turn."""
    context: dict[int, list[P]] = {}
    """By place in `Run.context`."""

    def pieces(self) -> Iterable[P]:
        return chain(self.instructions, self.tools, self.history, *self.context.values())


class PackedRun(msgspec.Struct, gc=False):
    """A run that is ready to be stored."""

    run: Run
    own: bytes
    shared: _Shared[bytes]


_encode = msgspec.json.Encoder(enc_hook=str).encode
_decode_run = msgspec.json.Decoder(tuple[_Shared[int], Run]).decode
_decode_summary = msgspec.json.Decoder(tuple[_Shared[int], RunSummary]).decode
_decode_figures = msgspec.json.Decoder(tuple[msgspec.Raw, _Figures]).decode
_decode_shared = msgspec.json.Decoder(tuple[_Shared[int], msgspec.Raw]).decode
_decode_hinted = msgspec.json.Decoder(tuple[msgspec.Raw, _Hinted]).decode
_decode_tools = msgspec.json.Decoder(list[ToolDeclaration]).decode
_decode_turn = msgspec.json.Decoder(list[Message]).decode


def split_storable(run: Run) -> PackedRun:
    """A run with a lone surrogate, or with NUL in a name, comes back as a copy with U+FFFD in their place."""
    if "\0" not in f"{run.service_name}{run.environment}{run.agent}{run.version}{run.session_id}":
        try:
            return _split(run)
        except UnicodeEncodeError:
            pass
    return _split(msgspec.convert(loads(json.dumps(msgspec.to_builtins(run, enc_hook=str))), Run))


def _split(run: Run) -> PackedRun:
    shared: _Shared[bytes] = _Shared()
    own = msgspec.structs.replace(run)
    if run.instructions and len(run.instructions) >= SHORTEST_SHARED_TEXT:
        shared.instructions, own.instructions = _INSTRUCTIONS[run.instructions], None
    if run.tools:
        shared.tools, own.tools = [_encode_tools(run.tools)], None
    if run.expectations:
        own.expectations = _as_json(run.expectations)
    if history := run.history:
        shared.history, own.history = list(map(_encode, turns_of(history))), None
    if run.context:
        long = {at: text for at, text in enumerate(run.context) if len(text) >= SHORTEST_SHARED_TEXT}
        shared.context = {at: _passages(text) for at, text in long.items()}
        own.context = ["" if at in long else text for at, text in enumerate(run.context)]
    return PackedRun(run, _encode(own), shared)


def _passages(text: str) -> list[bytes]:
    """Cuts at line ends, so that a date or a name in a long text makes only one of its pieces new."""
    data, passages, start = text.encode(), [], 0
    while start < len(data):
        end = data.find(b"\n", start + PASSAGE_BYTES) + 1 or len(data)
        passages.append(data[start:end])
        start = end
    return passages


_INSTRUCTIONS = Memo(_passages, max_keys=1024, max_length=2**20)
_as_json: Callable[[Any], Any] = once_if_shared(lambda part: msgspec.Raw(_encode(part)))
_encode_tools = once_if_shared(_encode)


def store_pieces(connection: sa.Connection, splits: Sequence[PackedRun]) -> list[bytes]:
    """Returns the bodies. The same transaction must store each of them once."""
    ids = add_pieces(connection, Counter(chain.from_iterable(each.shared.pieces() for each in splits)))
    bodies, id_of = [], ids.__getitem__
    for each in splits:
        shared = each.shared
        named = (
            [*map(id_of, shared.instructions)],
            [*map(id_of, shared.tools)],
            [*map(id_of, shared.history)],
            {at: [*map(id_of, text)] for at, text in shared.context.items()} if shared.context else {},
        )
        bodies.append(compress_body(b"[%b,%b]" % (_encode(named), each.own)))
    return bodies


def note_copies(connection: sa.Connection, bodies: Iterable[bytes]) -> None:
    count_uses(connection, _uses(bodies))


def delete_runs(connection: sa.Connection, table: sa.Table, *where: sa.ColumnElement[bool]) -> list[int]:
    """Deletes rows of `runs` or `kept_runs`, and releases their pieces. Returns their `seq`."""
    rows = connection.execute(table.delete().where(*where).returning(table.c.seq, table.c.body)).all()
    release_pieces(connection, _uses(body for _, body in rows))
    seqs = [seq for seq, _ in rows]
    if table is kept_runs and seqs:
        is_left = sa.exists().where(kept_runs.c.seq == kept_entries.c.seq)
        connection.execute(kept_entries.delete().where(kept_entries.c.seq.in_(seqs), ~is_left))
    return seqs


def rewrite_run(connection: sa.Connection, seq: int, run: Run) -> None:
    """Replaces the body of a stored run, and of its copies."""
    split = split_storable(run)
    for table in (runs, kept_runs):
        if old := connection.scalars(sa.select(table.c.body).filter_by(seq=seq)).all():
            body, *_ = store_pieces(connection, [split] * len(old))
            connection.execute(table.update().filter_by(seq=seq).values(body=body))
            release_pieces(connection, _uses(old))


def has_history(body: bytes) -> bool:
    return bool(_decode_shared(decompress(body))[0].history)


def content_hint_of(body: bytes) -> str | None:
    return _decode_hinted(decompress(body))[1].content_hint


def _uses(bodies: Iterable[bytes]) -> Counter[int]:
    return Counter(chain.from_iterable(_decode_shared(decompress(body))[0].pieces() for body in bodies))


def unpack_runs(
    connection: sa.Connection, rows: Iterable[Sequence[Any]], *, with_history: bool = True
) -> dict[int, Run]:
    """Takes rows that start with `seq` and `body`. Leaves out runs that were deleted meanwhile."""
    found = {seq: _decode_run(decompress(body)) for seq, body, *_ in rows}
    for shared, _ in () if with_history else found.values():
        shared.history = []
    contents = read_pieces(connection, {id_ for shared, _ in found.values() for id_ in shared.pieces()})
    return {
        seq: _joined(run, shared, contents)
        for seq, (shared, run) in found.items()
        if all(id_ in contents for id_ in shared.pieces())
    }


def runs_by_seq(
    connection: sa.Connection, seqs: Iterable[int], *, with_history: bool = True
) -> dict[int, Run]:
    """Reads runs in the order of `seq`. It leaves out any that have gone, even if a copy is kept."""
    query = sa.select(runs.c.seq, runs.c.body).order_by(runs.c.seq)
    rows = (
        row
        for chunk in chunks(sorted(seqs))
        for row in connection.execute(query.where(runs.c.seq.in_(chunk)))
    )
    return unpack_runs(connection, rows, with_history=with_history)


def unpack_without_shared(body: bytes) -> Run:
    """Quick, but its instructions, tools, history and context may be missing."""
    return _decode_run(decompress(body))[1]


def unpack_figures(body: bytes) -> Run:
    """The quickest: a run with only the fields of `_Figures`."""
    return Run(**msgspec.structs.asdict(_decode_figures(decompress(body))[1]))


def _joined(run: Run, shared: _Shared[int], contents: Mapping[int, bytes]) -> Run:
    if shared.instructions:
        run.instructions = _text(shared.instructions, contents)
    if shared.tools:
        run.tools = [tool for id_ in shared.tools for tool in _decode_tools(contents[id_])]
    if shared.history:
        run.history = [message for id_ in shared.history for message in _decode_turn(contents[id_])]
    for at, ids in shared.context.items():
        run.context[at] = _text(ids, contents)
    return run


def unpack_summaries(connection: sa.Connection, rows: Iterable[Sequence[Any]]) -> dict[int, RunSummary]:
    """As `unpack_runs`, but decodes only each run's summary."""
    found = {seq: _decode_summary(decompress(body)) for seq, body in rows}
    contents = read_pieces(connection, {id_ for shared, _ in found.values() for id_ in shared.instructions})
    summaries = {}
    for seq, (shared, summary) in found.items():
        if all(id_ in contents for id_ in shared.instructions):
            summary.instructions = _text(shared.instructions, contents) or summary.instructions
            summaries[seq] = summary
    return summaries


def _text(ids: list[int], contents: Mapping[int, bytes]) -> str:
    return b"".join([contents[id_] for id_ in ids]).decode()
