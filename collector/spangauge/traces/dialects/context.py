"""What models were given beside the opening prompt and the tool results, and what of it is unknown."""

import re
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable
from typing import Any

import msgspec

from spangauge.traces.dialects import provider
from spangauge.traces.dialects.outline import Outline, Placed
from spangauge.traces.dialects.step import ModelMessage, Step
from spangauge_scorers.core.run import MEDIA_GAP, SEARCH_GAP, Run

_KEPT_TURNS = "the earlier turns are kept by the model's provider"
_QUOTED_REPLIES = 8
_WORD = re.compile(r"\w+(?:[-./:@]+\w+)*")
_USUAL_LIMIT = 128
"""How many attributes an OpenTelemetry SDK keeps of a span."""


def read_context(run: Run, steps: Outline) -> None:
    """Needs the rest of the run. Gives each text once."""
    found: list[tuple[int, str]] = []
    # One agent's words are no source for the next, even if they are passed on as a user's.
    known = {run.instructions, run.input}
    if run.history:
        known.update([message.text for message in run.history])
    said: deque[str] = deque(maxlen=_QUOTED_REPLIES)
    starts: list[int] = []
    number = 0
    latest: dict[bytes, Step] = {}
    for placed in steps.models:
        model, earlier = placed.step, latest.get(placed.agent)
        latest[placed.agent] = model
        if not placed.tool:  # What an inner agent is given counts from the step that called it.
            number = len(starts)
            starts.append(model.span.start_ns)
        for words in _given(run, placed, earlier):
            if words not in known:
                known.add(words)
                if number or words not in (run.instructions or ""):
                    found.append((number, _without_quotes(words, said)))
        if (model.searched or earlier is None) and not (placed.tool or run.context_gap):
            run.context_gap = _gap_at_provider(model)
        served = model.document_details
        if reply := model.reply:
            known.update(reply.texts)
            if not placed.tool:  # an inner model may have read it in what it was given
                said.extend(reply.texts)
            served = reply.served + served
        for each in served:
            found.append((number, _as_text(each)))
    for placed in steps.retrievers:
        step = placed.step
        number = bisect_left(starts, step.span.start_ns)
        found += [(number, _as_text(details)) for details in step.document_details]
        # The result of a tool around it stands in for the documents.
        if step.documents is None and not placed.tool:
            run.context_gap = "the retrieved documents were not captured"
    if said and run.output != said[-1] and (added := _added_by_the_app(run, steps, said[-1])):
        found.append((len(starts), added))
    if run.context_gap == _KEPT_TURNS:
        run.history = run.history or None
    if found:
        found.sort(key=lambda entry: entry[0])
        run.context_steps, run.context = [number for number, _ in found], [words for _, words in found]


def _added_by_the_app(run: Run, steps: Outline, reply: str) -> str:
    """What stands around the last reply in the answer, such as a ticket's id. No model made that up."""
    if run.partial or not run.output or reply not in run.output:
        return ""
    added = run.output
    replies = [each.step.reply for each in steps.models + steps.asides]
    texts = {words for each in replies if each for words in each.texts}
    for words in sorted(texts, key=lambda words: (-len(words), words)):
        added = added.replace(words.strip() or words, " ")
    # The app may also have taken only a part of a reply, such as a field of its JSON.
    written = {word for words in texts for word in _WORD.findall(words) if not word.isalpha()}
    return _WORD.sub(lambda word: " " if word[0] in written else word[0], added).strip()


def _without_quotes(words: str, said: Iterable[str]) -> str:
    """Only whole lines of several words go, since a document may share a phrase or an id with a reply."""
    for reply in map(str.strip, said):
        if " " in reply and reply in words:
            words = f"\n{words}\n".replace(f"\n{reply}\n", "\n\n")[1:-1]
    return words


def _given(run: Run, placed: Placed, earlier: Step | None) -> list[str]:
    """May leave out what `earlier`, the same agent's previous model call, was given too."""
    model, prompt = placed.step, placed.step.prompt
    if prompt is None:
        return []
    added = prompt.added_to(earlier.prompt) if earlier and earlier.prompt else None
    turns = prompt.turns() if added is None else added
    instructions = prompt.instructions()
    if instructions and added == []:
        return [instructions]
    if not (placed.tool or run.context_gap):  # An inner agent's caller sees only its result.
        run.context_gap = _gap(model, turns, instructions, is_whole=added is None)
    given = [instructions] if instructions else []
    for turn in turns:
        # An inner agent's user is the model that called it.
        if turn.role == "system" or (turn.role == "user" and not placed.tool):
            given += turn.texts
        if turn.served:
            given += map(_as_text, turn.served)
    return given


def _gap(model: Step, turns: list[ModelMessage], instructions: str | None, *, is_whole: bool) -> str | None:
    if model.has_instructions and instructions is None:
        return "the instructions were cut off"
    for turn in turns:
        if turn.has_media:
            return MEDIA_GAP
        if turn.role == "system" and not turn.texts:
            return "the instructions were not captured"
    if turns or not (is_whole and model.has_content):
        return None
    if len(model.span.attributes) == _USUAL_LIMIT:
        return (
            f"a model's prompt was cut at {_USUAL_LIMIT} attributes, so raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"
        )
    return "a model's prompt was not captured"


def _gap_at_provider(model: Step) -> str | None:
    """For a call that searched or is its agent's first. A later one points only to calls of this run."""
    if model.searched or provider.may_have_searched(model):
        return SEARCH_GAP
    return _KEPT_TURNS if provider.continues_at_provider(model) else None


def _as_text(value: Any) -> str:
    return msgspec.json.encode(value).decode()
