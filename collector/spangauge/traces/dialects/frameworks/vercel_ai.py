"""What Vercel's AI SDK does differently from the GenAI conventions, which it follows from version 7."""

import json
from collections.abc import Collection
from itertools import takewhile
from typing import Any

from spangauge.traces.dialects.frameworks.base import Framework
from spangauge.traces.dialects.step import LIMIT_REACHED, Step
from spangauge.traces.dialects.values import mapping, mappings, text
from spangauge.traces.otlp.records import Span
from spangauge_scorers.core.run import SHOWN_MEDIA

_LOWEST_USUAL_LIMIT = 5
"""A shorter run was more likely stopped by a condition of the app's own."""


class VercelAI(Framework):
    scopes = ("gen_ai",)
    has_lone_steps = True
    calls_models = False  # Other emitters may have a scope of this name.

    def amend_run(self, steps: Collection[Step], spans: list[Span]) -> None:
        models = [step for step in steps if step.kind == "model"]
        results = {step.call_id: step.result.value for step in steps if step.result and step.call_id}
        for model in models if results else ():
            _read_shown_results(model, results)
        if models and (root := next(iter(steps))).kind == "agent":
            _read_ending(root, models)


def _read_ending(root: Step, models: list[Step]) -> None:
    """The root lists every call of the run, and what each returned."""
    if root.span.attributes.get("gen_ai.response.finish_reasons") not in (["tool-calls"], ["length"]):
        return
    replies = mappings(root.span.attributes.get("gen_ai.output.messages")) or [{}]
    parts = mappings(replies[-1].get("parts")) or []
    calls = {
        text(part.get("id")): text(part.get("name")) for part in parts if part.get("type") == "tool_call"
    }
    answered = {text(part.get("id")) for part in parts if part.get("type") == "tool_call_response"}
    last = models[-1]
    asked = {request.id: request.name for request in last.reply.requests} if last.reply else {}
    if not calls or next(reversed(calls)) not in asked:  # the last model call's span is missing
        return
    is_cut_off = last.finish_reason == "length"
    # A tool that is meant to stop the run would hardly have been called before.
    is_repeat = set(asked.values()) <= {name for key, name in calls.items() if key not in asked}
    if asked.keys() - answered:
        root.paused = not is_cut_off
    elif (
        is_repeat
        and len(models) >= _LOWEST_USUAL_LIMIT
        and not (is_cut_off and last.reply and last.reply.texts)
    ):
        root.fail(LIMIT_REACHED, "The agent was stopped while it still called tools.")


def _read_shown_results(model: Step, results: dict[str, Any]) -> None:
    """With `toModelOutput`, a model is given something other than what its tool returned."""
    turns = takewhile(lambda turn: turn.results, model.prompt.newest_first() if model.prompt else ())
    for shown in (result for turn in turns for result in turn.results):
        if shown.id in results and shown.value != results[shown.id]:
            content = mapping(shown.value) or {}
            parts = mappings(content.get("value")) if content.get("type") == "content" else None
            is_media = any(part.get("type") != "text" for part in parts or ())
            details = json.loads(SHOWN_MEDIA) if is_media else {"result": shown.value}
            model.document_details = [*model.document_details, details]
