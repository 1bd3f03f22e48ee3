"""Several people's turns, exported as the SDKs do it, to be played with and without a deletion."""

import copy
import json
from itertools import count

import sqlalchemy as sa
from msgspec.structs import replace

from spangauge.store.cleanup import Deletion
from spangauge.store.db.schema import runs
from spangauge.store.runs import OpenTraces, RunReader, RunRecord, RunWriter
from spangauge.traces.assemble import Arrival, Assembler, Packer, Saver, Waits
from spangauge.traces.dialects import DialectOptions
from spangauge.traces.otlp.records import LogRecord
from tests.support.spans import EPOCH_NS, agent, model, span, tool

EPOCH = EPOCH_NS / 1e9
PEOPLE = ("Abelard", "Brunhilde", "Imelda", "Desdemona", "Evangeline")
DELETED = "Imelda"
BATCH = 1


class Crowd:
    """A turn has three model calls of 8 s, with a tool call of 12 s after the first two.

    The first tool calls a `helper` agent: `here`, or `far`, under the server span of another service.
    """

    def __init__(
        self,
        *,
        apart=7,
        batch=True,
        logs=False,
        bare_tools=False,
        helper=None,
        own_ids=False,
        agents=("clerk",),
    ):
        self.spans, self.logs, self._numbers = [], [], count(10)
        self._has_logs, self._bare_tools, self._helper, self._own_ids = logs, bare_tools, helper, own_ids
        for number, person in enumerate(PEOPLE):
            place = {"trace": 1 if batch else number + 1}
            self._turn(person, agents[number % len(agents)], BATCH * batch, 1 + number * apart, place)
        if batch:
            self.spans.append(span(BATCH, end=len(PEOPLE) * apart + 50))

    def _turn(self, person, name, parent, at, place):
        root = next(self._numbers)
        for step in range(3):
            begins = at + 20 * step
            self._call(person, person, root, begins, 8, "lookup" if step < 2 else None, place)
            if step < 2:
                call = tool(number := next(self._numbers), root, start=begins + 8, end=begins + 20, **place)
                call.attributes["gen_ai.tool.call.result"] = json.dumps({"name": person})
                self._add(call, None if self._bare_tools else person)
                if self._helper and not step:
                    self._help(person, number, begins + 9, place)
        self._add(agent(root, parent, name=name, start=at, end=at + 48, **place), person)

    def _help(self, person, parent, at, place):
        session = f"made up {parent}" if self._own_ids else None
        if self._helper == "far":
            place, caller, parent = place | {"service": "far"}, parent, next(self._numbers)
            self._add(span(parent, caller, start=at, end=at + 9, parent_is_remote=True, **place), None)
        root = next(self._numbers)
        self._call(person, session, root, at, 4, None, place)
        self._add(agent(root, parent, name="inner", start=at, end=at + 8, **place), session)

    def _call(self, person, session, parent, at, lasts, calls, place):
        answer, asked = f"Done, {person}.", f"I am {person}."
        call = model(next(self._numbers), parent, says=answer, calls=calls, start=at, end=at + lasts, **place)
        said = [{"role": "user", "parts": [{"type": "text", "content": asked}]}]
        call.attributes["gen_ai.input.messages"] = json.dumps(said)
        if self._has_logs:
            del call.attributes["gen_ai.input.messages"], call.attributes["gen_ai.output.messages"]
            wanted = {"id": "c1", "type": "function", "function": {"name": calls, "arguments": "{}"}}
            reply = {"index": 0, "message": {"tool_calls": [wanted]} if calls else {"content": answer}}
            for name, time_ns, body in (
                ("user.message", call.start_ns, {"content": asked}),
                ("choice", call.end_ns, reply),
            ):
                record = LogRecord(call.trace_id, call.span_id, f"gen_ai.{name}", time_ns, {}, body, 200)
                self.logs.append(replace(record, resource=call.resource))
        self._add(call, session)

    def _add(self, each, session):
        if session:
            each.attributes["session.id"] = session.encode().hex()
        self.spans.append(each)

    def play(self, database, events):
        """Gives the stored runs by id. An event is `delete`, `restart`, `hand over`, `park` or a function."""
        worker = _Worker(database)
        last = int(max(each.end_ns for each in self.spans) - EPOCH_NS) // 10**9 + 6
        spans, logs = {}, {}
        for each in sorted(self.spans, key=lambda each: each.end_ns):
            spans.setdefault((each.end_ns - EPOCH_NS) // (5 * 10**9) * 5 + 5, []).append(copy.copy(each))
        for each in self.logs:
            logs.setdefault((each.time_ns - EPOCH_NS) // 10**9 + 1, []).append(copy.copy(each))
        for at in sorted({*range(0, last, 5), *logs, *events, last + 70, last + 400}):
            now = EPOCH + at
            worker.store(worker.assembler.feed([Arrival(at, now, spans.get(at, ()), logs.get(at, ()))], now))
            for event in events.get(at, ()):
                if event == "delete":
                    Deletion(database).delete([], [DELETED.encode().hex()], now)
                elif event in ("restart", "hand over"):
                    assembler = worker.assembler
                    worker.store(assembler.drain(now) if event == "restart" else assembler.hand_over(now))
                    worker = _Worker(database, now)
                elif event == "park":
                    worker.store(worker.assembler.park(1.0))
                else:
                    event()
            Deletion(database).finish(now)
        with database.reading() as connection:
            return {id_: RunReader(database).get(id_).run for id_ in connection.scalars(sa.select(runs.c.id))}


def runs_of_others(stored):
    return {id_: run for id_, run in stored.items() if DELETED not in repr(run)}


class _Worker:
    def __init__(self, database, started_at=float("-inf")):
        self.shelf, self.writer = OpenTraces(database), RunWriter(database)
        self.assembler = Assembler(Waits(), DialectOptions(), Saver(self.shelf, Packer()), started_at)

    def store(self, result):
        self.shelf.add(result.parts.values(), result.rewritten)
        self.writer.commit([RunRecord(e.run, e.closing, e.closed_at, [], e.replaces) for e in result.runs])
        self.shelf.remove(result.obsolete)
