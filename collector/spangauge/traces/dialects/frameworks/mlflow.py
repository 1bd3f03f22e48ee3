"""What MLflow does differently, with its own attributes and in its GenAI mode alike."""

from collections.abc import Collection

from spangauge.traces.dialects.frameworks.base import Framework
from spangauge.traces.dialects.frameworks.langchain import read_tool_message
from spangauge.traces.dialects.messages import drop_serialised_blocks, one_reply, read_turns
from spangauge.traces.dialects.mlflow import FUNCTION_NAME
from spangauge.traces.dialects.step import Step
from spangauge.traces.otlp.records import Span

_OUTPUT = "gen_ai.output.messages"


class MLflow(Framework):
    scopes = ("mlflow.tracing.provider",)
    has_lone_steps = True
    calls_models = False

    def amend(self, step: Step) -> None:
        if step.kind == "tool":
            step.trusts_request = True
            read_tool_message(step)
        elif step.reply and _OUTPUT in (attributes := step.span.attributes):
            if str(attributes.get("gen_ai.response.id")).startswith("resp_"):  # Each item is a message.
                step.reply = one_reply(read_turns(attributes[_OUTPUT])) or step.reply
            drop_serialised_blocks(step.reply)

    def amend_run(self, steps: Collection[Step], spans: list[Span]) -> None:
        top = next(iter(steps), None)
        if (
            top
            and top.span.span_id == spans[0].span_id
            and top.kind in ("agent", "chain")
            and not top.span.failed
        ):
            # The decorator records what a function returns, even None.
            keys = top.span.attributes
            top.was_cancelled = (
                FUNCTION_NAME in keys and "mlflow.spanInputs" in keys and "mlflow.spanOutputs" not in keys
            )
