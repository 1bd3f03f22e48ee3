"""A conversation as a judge is shown it, what is missing from it, and how it is made to fit."""

from collections.abc import Collection
from typing import Any

from spangauge_scorers.core.conversation import Conversation
from spangauge_scorers.core.run import Run
from spangauge_scorers.judges import record
from spangauge_scorers.judges.shorten import SMALLEST_SHARE, shortened, size

LAYOUT = (
    '"turns" is the conversation in order. In a turn the user wrote "user", the agent made any "tool_calls", '
    'and the user then read "agent". Any "earlier" messages came before the first turn.'
)

Json = dict[str, Any]

_BULK = ("result", "error", "documents", "context", "instructions", "other_inputs", "earlier")
_WORDS = ("args", "agent", "said_meanwhile", "user")
_LISTS_OF_PARTS = ("turns", "tool_calls", "inner_calls")


def transcript(conversation: Conversation, parts: Collection[str]) -> Json:
    """What was said, with those of `instructions`, `documents` and `tool_calls` that `parts` names."""
    shown: Json = {}
    if "instructions" in parts:
        shown["instructions"] = next(filter(None, (run.instructions for run in conversation.runs)), None)
    if "tool_calls" in parts:
        tools = {tool.name: tool.description for run in conversation.runs for tool in run.tools or ()}
        shown["tools"] = [record.known(name=name, description=text) for name, text in tools.items()] or None
        shown["earlier"] = record.conversation(conversation.runs[0])
    else:
        said = (each for each in conversation.earlier if each.role != "tool" and each.text)
        shown["earlier"] = [{"role": each.role, "text": each.text} for each in said] or None
    turns, instructions = [], shown.get("instructions")
    for number, run in enumerate(conversation.runs, 1):
        changed = "instructions" in parts and run.instructions not in (None, instructions)
        instructions = run.instructions if changed else instructions
        turns.append(_turn(number, run, parts, instructions if changed else None))
    return record.known(**shown, turns=turns)


def _turn(number: int, run: Run, parts: Collection[str], new_instructions: str | None) -> Json:
    given = {"other_inputs": record.other_inputs(run), "context": run.context, "documents": run.retrieved}
    return record.known(
        turn=number,
        instructions=new_instructions,
        user=run.input,
        **{key: value for key, value in given.items() if value and "documents" in parts},
        said_meanwhile=run.intermediate or None,
        tool_calls=(record.tool_calls(run) or None) if "tool_calls" in parts else None,
        agent=run.output,
        ended_in_error=run.error,
        stopped_by_guardrail=run.guardrail,
        paused_to_wait=run.paused or None,
    )


def was_cut_off(run: Run) -> bool:
    """The run stopped early, so an answer or a result that it lacks never existed."""
    return run.error is not None or run.guardrail is not None or run.paused


def gap_in(conversation: Conversation, parts: Collection[str]) -> str | None:
    for number, run in enumerate(conversation.runs, 1):
        if run.input is None and not run.resumed:
            return f"the user's message in turn {number} was not captured"
        if run.output is None and not was_cut_off(run):
            return f"the answer in turn {number} was not captured"
        if "tool_calls" in parts and not run.tool_calls_known:
            return "the tool calls are unknown"
        if "documents" in parts and (gap := run.answer_gap or record.search_gap(run)):
            return gap
    return None


def fitted(shown: Json, room: int) -> tuple[Json, bool]:
    """`shown` within `room` characters, and whether it still has every turn and every call.

    What matters least goes first: the middles of long results and documents, then of long instructions and
    messages, and only then whole turns from the middle. The opening request and the ending stay longest.
    """
    head = {key: shown[key] for key in ("instructions", "tools") if key in shown}
    body = {key: value for key, value in shown.items() if key not in head}
    if size(head) > room // 2:
        head = shortened(head, max(room // 2, room - size(body)))
    room -= size(head)
    for keys in (_BULK, _WORDS):
        cap, uncut = room, body
        while size(body) > room and cap > SMALLEST_SHARE:
            cap = max(SMALLEST_SHARE, cap * 2 // 3)
            body = _capped(uncut, keys, cap)
    if size(body) <= room:
        return head | body, True
    turns = body["turns"]
    return head | body | {"turns": _ends(turns, room - size(body | {"turns": []}))}, False


def _capped(part: Json, keys: Collection[str], cap: int) -> Json:
    capped = {key: shortened(value, cap) if key in keys else value for key, value in part.items()}
    for key in _LISTS_OF_PARTS:
        if key in part:
            capped[key] = [_capped(each, keys, cap) for each in part[key]]
    return capped


def _ends(turns: list[Json], room: int) -> list[Any]:
    """The first turns in a third of the room and the last in the rest, and always one of each."""
    room -= SMALLEST_SHARE  # for the mark
    first = _leading(turns, room // 3)
    last = _leading(turns[len(first) :][::-1], room - size(first))[::-1]
    left_out = len(turns) - len(first) - len(last)
    return [*first, *([f"[... {left_out} turns left out ...]"] if left_out else []), *last]


def _leading(turns: list[Json], room: int) -> list[Any]:
    taken, left = [], room
    for turn in turns:
        if (left := left - size(turn) - 2) < 0:
            break
        taken.append(turn)
    return taken or [shortened(turn, room) for turn in turns[:1]]
