"""Turns of an app with no agent span, under span 1."""

import json
from itertools import count

from tests.support.spans import span

RETRIEVAL = {"gen_ai.operation.name": "retrieval"}


def said(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


class Turn:
    """Each method adds a step after the last."""

    def __init__(self, number, at, *, wrapped=False, question=None, session=None):
        self.spans, self.number, self.began, self.at = [], number, at, at
        self._ids = count(100 * (number + 1))
        self._parent = next(self._ids) if wrapped else 1
        self._labels = {"session.id": session} if session else {}
        self.question = question or f"Where is order A{number}?"
        self._history = [said("user", self.question)]

    def _add(self, seconds, attributes, **fields):
        times = {"start": self.at + 0.01, "end": self.at + seconds}
        self.spans.append(span(next(self._ids), self._parent, attributes=attributes, **times, **fields))
        self.at += seconds
        return self

    def _call(self, system, messages, reply, **fields):
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.input.messages": json.dumps([said("system", system), *messages]),
            "gen_ai.usage.input_tokens": 100 + self.number,
            "gen_ai.usage.output_tokens": 10,
            **({"gen_ai.output.messages": json.dumps([reply])} if reply else {}),
        }
        return self._add(2, attributes | self._labels, **fields)

    def rewrite(self, *, fails=False):
        reply = None if fails else said("assistant", f"order A{self.number}")
        messages = [said("user", f"Rewrite: {self.question}")]
        return self._call("Rewrite.", messages, reply, failed=fails, status_message="Timeout" * fails)

    def retrieve(self):
        documents = json.dumps([{"id": "d", "content": f"Order A{self.number} has shipped."}])
        return self._add(1, RETRIEVAL | {"gen_ai.retrieval.documents": documents})

    def use_tool(self, seconds=3, *, traced=True):
        call = {"id": f"call-{self.number}-{len(self._history)}", "name": "lookup"}
        args, result = {"order": f"A{self.number}"}, {"shipped": self.number}
        request = {"role": "assistant", "parts": [{"type": "tool_call", "arguments": args, **call}]}
        self._call("Answer.", self._history, request)
        answer = {"type": "tool_call_response", "id": call["id"], "response": result}
        self._history += [request, {"role": "tool", "parts": [answer]}]
        self._add(
            seconds,
            {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": "lookup",
                "gen_ai.tool.call.id": call["id"],
                "gen_ai.tool.call.arguments": json.dumps(args),
                "gen_ai.tool.call.result": json.dumps(result),
            },
        )
        if not traced:
            self.spans.pop()
        return self

    def answer(self, system="Answer."):
        return self._call(system, self._history, said("assistant", f"A{self.number} has shipped."))

    def end(self, name="message", **fields):
        own = span(self._parent, 1, start=self.began, end=self.at + 0.01, name=name, **fields)
        return self.spans if self._parent == 1 else [*self.spans, own]


SHAPES = {
    "chat": lambda turn: turn.answer(),
    "rag": lambda turn: turn.retrieve().answer(),
    "pipeline": lambda turn: turn.rewrite().retrieve().answer(),
    "tools": lambda turn: turn.use_tool().use_tool().answer(),
    "untraced tools": lambda turn: turn.use_tool(traced=False).answer(),
    "slow tool": lambda turn: turn.use_tool(700 if turn.number == 2 else 3).answer(),
    "outage": lambda turn: turn.rewrite(fails=True) if turn.number in (0, 3) else turn.rewrite().answer(),
}
