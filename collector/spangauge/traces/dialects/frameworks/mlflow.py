"""What MLflow does differently, with its own attributes and in its GenAI mode alike."""

from spangauge.traces.dialects.frameworks.base import Framework
from spangauge.traces.dialects.step import Step


class MLflow(Framework):
    scopes = ("mlflow.tracing.provider",)
    has_lone_steps = True
    calls_models = False

    def amend(self, step: Step) -> None:
        if step.kind == "tool":
            step.trusts_request = True
