"""What the application says about a run, in resource attributes and in attributes of any span."""

import msgspec

from spangauge.traces.dialects.base import DialectOptions
from spangauge.traces.dialects.frameworks import framework_of
from spangauge.traces.dialects.metadata import metadata_value
from spangauge.traces.dialects.values import first_of, structured
from spangauge.traces.otlp.records import Attributes, Span
from spangauge_scorers.core.run import Run

_CALLS, _RESPONSE, _CASE = "spangauge.expected_tool_calls", "spangauge.expected_response", "spangauge.case_id"


def place_of(resource: Attributes) -> tuple[str | None, str | None]:
    """The service and the environment."""
    environment = first_of(resource, "deployment.environment.name", "deployment.environment")
    return _label(resource.get("service.name")), _label(environment)


def read_labels(run: Run, spans: list[Span], options: DialectOptions) -> None:
    """Where spans disagree, the earlier one in `spans` is believed."""
    resource = spans[0].resource
    run.service_name, run.environment = place_of(resource)
    run.team = _label(resource.get(options.team_attribute)) or None
    run.version = run.version or _label(resource.get("service.version"))
    if (framework := framework_of(spans[0])) and (said := framework.environment_and_version(spans[0])):
        environment, version = said
        run.environment = run.environment or _label(environment)
        run.version = run.version or _label(version)
    for span in reversed(spans):
        attributes = span.attributes
        if not (_CALLS in attributes or _RESPONSE in attributes or _CASE in attributes):
            continue
        get = attributes.get
        if (written := get(_CALLS)) is not None:
            # A malformed value is kept, so that the score can say what is wrong with it.
            calls = structured(written)
            run.expectations["expected_tool_calls"] = calls if type(calls) is list else written
        if response := _label(get(_RESPONSE)):
            run.expectations["expected_response"] = response
        if case_id := _label(get(_CASE)):
            run.expectations["case_id"] = case_id
    for key in options.keep_attributes:
        value = next((span.attributes[key] for span in spans if key in span.attributes), resource.get(key))
        if value is None:
            found = (metadata_value(span, key) for span in spans)
            value = next((each for each in found if each is not None), None)
        if value is not None:
            run.attributes[key] = value if type(value) is str else msgspec.json.encode(value).decode()


def _label(value: object) -> str | None:
    """A version or an id is often set as a number."""
    if value is None or type(value) is str:
        return value or None
    return str(value) if type(value) in (int, float) else None
