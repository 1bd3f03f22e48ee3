"""`evaluate()`, and the steps that it shares with `spangauge evaluate`."""

import json
import logging
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from spangauge.base.errors import UserError
from spangauge.base.escapes import printable
from spangauge.datasets import Case
from spangauge.evaluation.agents import as_agent
from spangauge.evaluation.baseline import Row, compare, read_baseline
from spangauge.evaluation.data import load
from spangauge.evaluation.own_gate import OwnGate, attach_gates, with_carried
from spangauge.evaluation.pace import Pace
from spangauge.evaluation.predict import as_case, predicted_rows, recorded_rows
from spangauge.evaluation.recordings import RealTools, Recordings
from spangauge.evaluation.remote.agent import RemoteAgent
from spangauge.evaluation.remote.choose import chosen_agent
from spangauge.evaluation.results import Results
from spangauge.evaluation.scoring import Check, refuse_namesakes, score
from spangauge.scoring.references import References
from spangauge.traces.dialects import DialectOptions
from spangauge_scorers import Run, Scorer
from spangauge_scorers.core.expectations import EXPECTED_CALLS, EXPECTED_RESPONSE

logger = logging.getLogger(__name__)

Baseline = Results | str | os.PathLike[str] | None
_REMOTE_TIMEOUT_S = 300


def evaluate(
    data: Any,
    *unnamed: Any,
    predict_fn: Any = None,
    scorers: Iterable[Scorer] | None = None,
    real_tools: RealTools = None,
    recordings: Any = None,
    agent_url: str | None = None,
    agent_command: str | Sequence[str] | None = None,
    agent_model: str | None = None,
    otlp_listen: str | int | None = None,
    repeat: int = 1,
    concurrency: int = 1,
    timeout: float | None = None,
    baseline: Baseline = None,
) -> Results:
    """Scores a data set or trace files, and first has an agent answer the cases if one is given.

    Args:
        data: Rows, a DataFrame, an ADK EvalSet, Runs, Conversations, or the paths of data sets and trace
            files.
        *unnamed: `predict_fn` and `scorers` without their names, in either order (MLflow has scorers first).
        predict_fn: A framework's agent, or a function, sync or async, that takes a row's `inputs` as
            keyword arguments.
        scorers: At least one, each with a name of its own. An incident's set brings its built-in checks.
        real_tools: The tools that really run: their names, True for all or False for none.
            Other calls get a recorded result. By default all run, unless any results are recorded.
        recordings: More recorded tool results than `data` has, in any of its forms. They are not scored.
        agent_url: In place of `predict_fn`, a chat endpoint (`.../chat/completions`), an app on ADK's API
            server (`.../apps/NAME`), or any other URL, which is sent plain JSON.
        agent_command: In place of `predict_fn`, a program that answers JSON lines.
        agent_model: The `model` that a chat endpoint is asked for.
        otlp_listen: The port, or "host:port", to which such an agent sends its spans over OTLP/HTTP.
        repeat: How many times each case is run.
        concurrency: How many cases may run at once.
        timeout: The seconds after which a case fails. By default 300 for a URL or a command, else none.
        baseline: Earlier Results, or the path of their JSON. See `comparison` on what is returned.

    Raises:
        UserError: For bad data or arguments. A turn in which the agent raises only counts as failed.

    Example:
        rows = [{"inputs": {"question": "Where?"}, "expectations": {"expected_response": "Oslo"}}]
        results = evaluate(rows, predict_fn=lambda question: "Oslo", scorers=[ResponseMatch()])
        assert results.metrics["response_match/mean"] == 1
    """
    for given in (each for each in unnamed if each is not None):
        is_scorers = isinstance(given, list | tuple | Scorer)
        if predict_fn is None and not is_scorers:
            predict_fn = given
        elif scorers is None:
            scorers = given
        else:
            raise UserError("evaluate() takes data, one predict_fn and one list of scorers.")
    checks = [Check(_as_scorer(each)) for each in ([scorers] if callable(scorers) else scorers or ())]
    results = run_evaluation(
        data,
        chosen_agent(predict_fn, agent_url, agent_command, agent_model, otlp_listen),
        checks,
        References(),
        DialectOptions(),
        _warn,
        real_tools=real_tools,
        recordings=recordings,
        pace=Pace(repeat, concurrency, timeout),
        baseline=baseline,
    )
    for fault in results.comparison.faults if results.comparison else ():
        _warn("Against the baseline: %s.", fault)
    if unrecorded := results.unrecorded:
        message = "In %d of %d turns a call had no recording and got an error. The first, %s: %s. %s"
        advice = "Add `recordings`, or name read-only tools in `real_tools`."
        row = unrecorded[0]
        _warn(message, len(unrecorded), len(results.rows), row.label, row.unrecorded[0].name, advice)
    for verdict in results.gates:
        if not verdict.passed:
            _warn("The set's gate fails on %s: %s", verdict.gate, verdict.reason)
    if waiting := results.needing_review:
        _warn("Cases that need review: %d. Only scorers that need no reference check them.", len(waiting))
    if crashed := results.crashed:
        message = "The agent raised in %d of %d turns, which count as failed. The first, %s: %s"
        _warn(message, len(crashed), len(results.rows), crashed[0].label, crashed[0].error)
    for name, summary in results.summaries.items():
        if summary.errors:
            first = next(filter(None, results.tables["eval_results"][f"{name}/error_message"]), "")
            _warn("%s: %d errors are left out of the mean. The first: %s", name, summary.errors, first)
    return results


def _warn(message: str, *values: object) -> None:
    logger.warning(printable(message % values if values else message))


def _as_scorer(given: Any) -> Scorer:
    if isinstance(given, Scorer):
        return given
    if isinstance(given, type):
        raise UserError(f"{given.__name__} is a class; write {given.__name__}().")
    raise UserError(f"{getattr(given, '__name__', given)!r} is not a scorer. Put @scorer on a function.")


def run_evaluation(
    data: Any,
    agent: Any,
    checks: Sequence[Check],
    references: References,
    options: DialectOptions,
    warn: Callable[[str], None],
    *,
    real_tools: RealTools = None,
    recordings: Any = None,
    pace: Pace = Pace(),  # noqa: B008 - frozen
    baseline: Baseline = None,
    own_gate: OwnGate | None = None,
) -> Results:
    refuse_namesakes(checks)
    if agent is None and pace != Pace():
        raise UserError("--repeat, --concurrency and --timeout need an agent to answer the cases.")
    if isinstance(agent, RemoteAgent) and pace.timeout is None:
        pace = replace(pace, timeout=_REMOTE_TIMEOUT_S)
    earlier = None if baseline is None else _json_rows(baseline)
    items = load(data, options, warn)
    checks = own_gate.checks(items, checks) if own_gate else with_carried(items, checks)
    if not checks:
        raise UserError("Give at least one scorer.")

    def is_asked(item: Case | Run) -> bool:
        """Guards that are left out still lend their recordings."""
        return not own_gate or own_gate.guards or not (isinstance(item, Case) and item.is_guard)

    with _progress() as progress:

        def stage(title: str, total: int) -> Callable[[], None]:
            return partial(progress.advance, progress.add_task(title, total=total))

        if agent is None:
            rows = list(recorded_rows(list(filter(is_asked, items))))
        else:
            cases = list(map(as_case, items))
            answerer = as_agent(agent)
            recorded = Recordings([*cases, *_recorded_cases(recordings, options, warn)])
            if real_tools is None and any(case.gate and case.gate.uses_tools for case in cases):
                real_tools = False  # telemetry that lacked the results is no consent to run the tools
            if notice := answerer.choose_tools(recorded, real_tools):
                warn(notice)
            cases = list(filter(is_asked, cases))
            advance = stage("Asking the agent", pace.repeat * sum(len(case.turns) for case in cases))
            rows = predicted_rows(cases, answerer, options, advance, pace)
            if isinstance(answerer, RemoteAgent) and (notice := answerer.notice()):
                warn(notice)
        if hint := next((row.run.content_hint for row in rows if row.run.content_hint), None):
            warn(
                f"Some spans hold no content, so tool arguments and results go unchecked. Turn it on: {hint}"
            )
        for row in rows:
            references.attach(row.run)
            row.needs_review &= not row.run.expectations.keys() & {EXPECTED_CALLS, EXPECTED_RESPONSE}
        attach_gates(rows, items)
        scored = [row for row in rows if not row.is_guard]
        names = score(scored, checks, stage("Scoring", sum(row.error is None for row in scored)))
    results = Results(rows, names)
    if earlier:
        results.comparison = compare(earlier, _json_rows(results))
    return results


def _json_rows(results: Results | str | os.PathLike[str]) -> list[Row]:
    if isinstance(results, Results):
        return list(json.loads(results.to_json())["rows"])
    if not isinstance(results, str | os.PathLike):
        raise UserError(f"baseline must be Results or a path, not {type(results).__name__}.")
    return read_baseline(results)


def _recorded_cases(data: Any, options: DialectOptions, warn: Callable[[str], None]) -> list[Case]:
    if data is None:
        return []
    cases = [
        as_case(item)
        for item in load(data, options, warn)
        if isinstance(item, Case) or item.input is not None
    ]
    if not Recordings(cases):
        raise UserError("The recordings hold no tool results.")
    return cases


def _progress() -> Progress:
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    )
