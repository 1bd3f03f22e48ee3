"""`spangauge evaluate`."""

import secrets
import signal
import sys
from contextlib import ExitStack, redirect_stdout
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any

import typer

from spangauge.base.errors import UserError
from spangauge.base.escapes import printable_json, warn
from spangauge.base.private_files import create_private
from spangauge.cli.options import Config

_FILES_HELP = "Data sets (JSON, JSON Lines, CSV, ADK eval sets), or trace files and folders."
_AGENT_HELP = "A function, or an agent of ADK, LangGraph, LangChain, OpenAI Agents, Pydantic AI or Strands."
_GATE_HELP = "Exit with 1 if this scorer's mean is lower. NAME/score gates the mean score. Repeatable."
_NO_GUARDS_HELP = "Leave out an incident's healthy guard cases. The rest of its gate still applies."
_RECORDINGS_HELP = "A data set or trace file with more tool results to replay. It is not scored. Repeatable."
_REAL_TOOL_HELP = "Really run this tool, and no unnamed one. Meant for tools that only read. Repeatable."
_REAL_TOOLS_HELP = "Really run all tools, or none. By default they run only if there are no recordings."
_URL_HELP = "An agent at .../chat/completions, at .../apps/NAME of ADK's API server, or taking plain JSON."
_COMMAND_HELP = "A program that reads a JSON line for each question, and writes one back."
_MODEL_HELP = "The model that a chat endpoint is asked for."
_LISTEN_HELP = "Take the spans of --agent-url here, over OTLP/HTTP."
_TIMEOUT_HELP = "Fail a case that takes longer. By default 300 for a URL or a command, else no limit."
_BASELINE_HELP = "The --json of an earlier run. Exit with 1 if results fell by more than chance."


def evaluate(
    files: Annotated[list[Path], typer.Argument(help=_FILES_HELP, show_default=False)],
    agent: Annotated[str | None, typer.Option(metavar="MODULE:OBJECT", help=_AGENT_HELP)] = None,
    agent_url: Annotated[str | None, typer.Option(metavar="URL", help=_URL_HELP)] = None,
    agent_command: Annotated[str | None, typer.Option(metavar="COMMAND", help=_COMMAND_HELP)] = None,
    agent_model: Annotated[str | None, typer.Option(metavar="NAME", help=_MODEL_HELP)] = None,
    otlp_listen: Annotated[str | None, typer.Option(metavar="[HOST:]PORT", help=_LISTEN_HELP)] = None,
    repeat: Annotated[int, typer.Option(metavar="N", help="Run each case this many times.")] = 1,
    concurrency: Annotated[int, typer.Option(metavar="N", help="Run up to this many cases at once.")] = 1,
    timeout: Annotated[float | None, typer.Option(metavar="SECONDS", help=_TIMEOUT_HELP)] = None,
    baseline: Annotated[Path | None, typer.Option(metavar="FILE", help=_BASELINE_HELP)] = None,
    config: Config = None,
    fail_under: Annotated[list[str] | None, typer.Option(metavar="NAME=X", help=_GATE_HELP)] = None,
    recordings: Annotated[list[Path] | None, typer.Option(metavar="FILE", help=_RECORDINGS_HELP)] = None,
    real_tool: Annotated[list[str] | None, typer.Option(metavar="NAME", help=_REAL_TOOL_HELP)] = None,
    real_tools: Annotated[
        bool | None,
        typer.Option("--all-real-tools/--no-real-tools", help=_REAL_TOOLS_HELP, show_default=False),
    ] = None,
    no_guards: Annotated[bool, typer.Option("--no-guards", help=_NO_GUARDS_HELP)] = False,
    json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")] = False,
    junit: Annotated[Path | None, typer.Option(help="Also write JUnit XML to this file.")] = None,
    markdown: Annotated[Path | None, typer.Option(help="Also write a Markdown summary to this file.")] = None,
) -> None:
    """Score a data set or trace files offline."""
    from spangauge.cli.evaluation_table import show
    from spangauge.config import config_path, load_settings
    from spangauge.evaluation.api import run_evaluation
    from spangauge.evaluation.gates import Gate, succeeded
    from spangauge.evaluation.markdown import as_markdown
    from spangauge.evaluation.own_gate import OwnGate
    from spangauge.evaluation.pace import Pace
    from spangauge.evaluation.remote.choose import chosen_agent
    from spangauge.evaluation.reports import as_json, as_junit
    from spangauge.evaluation.scoring import Check
    from spangauge.scoring import ScoringPlan
    from spangauge.scoring.privacy import Redactor

    gates = list(map(Gate.parse, fail_under or ()))
    if real_tool and real_tools is not None:
        raise UserError("--real-tool cannot go with --all-real-tools or --no-real-tools.")
    pace = Pace(repeat, concurrency, timeout)
    taken = [path.resolve() for path in (*files, *(recordings or ()), config, baseline) if path]
    for flag, report in (("--junit", junit), ("--markdown", markdown)):
        if report:
            if report.resolve() in taken:
                raise UserError(f"{flag} would overwrite {report}, which is an input or another report.")
            taken.append(report.resolve())
            _write(report, "")  # Fail before any judge is paid, and leave no stale report.
    with redirect_stdout(sys.stderr), ExitStack() as stack:  # Users' prints must not spoil the JSON.
        if agent_command:  # Its processes would outlive a cancelled CI job, and their tools are real.
            previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, previous)
        settings = load_settings(config_path(config))
        plan = ScoringPlan.from_settings(settings)
        redact = Redactor(settings.privacy, secrets.token_bytes(32)).run
        checks = [Check(entry.scorer, entry.when.selects, redact) for entry in plan.scorers]
        own_gate = OwnGate(settings, redact, gates, guards=not no_guards)
        local = _imported(agent) if agent else None
        answerer = chosen_agent(local, agent_url, agent_command, agent_model, otlp_listen)
        results = run_evaluation(
            files,
            answerer,
            checks,
            plan.references,
            settings.dialect_options(),
            warn,
            real_tools=real_tool or real_tools,
            recordings=recordings or None,
            pace=pace,
            baseline=baseline,
            own_gate=own_gate,
        )
    verdicts = own_gate.verdicts(results)
    if junit:
        _write(junit, as_junit(results, verdicts))
    if markdown:
        _write(markdown, as_markdown(results, verdicts))
    if json:
        sys.stdout.buffer.write(f"{printable_json(as_json(results, verdicts))}\n".encode())
    show(results, verdicts, brief=json)
    if not succeeded(results, verdicts):
        raise typer.Exit(1)


def _imported(reference: str) -> Any:
    from spangauge.config.user_code import import_user_module

    module, _, attribute = reference.rpartition(":")
    if not module or not attribute:
        raise UserError(f"--agent takes module:object, such as shop.agent:root_agent, not {reference!r}")
    folder = Path.cwd()
    if module.endswith(".py"):
        folder, module = Path(module).resolve().parent, Path(module).stem
        while (folder / "__init__.py").is_file() and folder.name.isidentifier():  # for its relative imports
            folder, module = folder.parent, f"{folder.name}.{module}"
    try:
        found = attrgetter(attribute)(import_user_module(module, folder))
    except (ValueError, AttributeError) as error:
        raise UserError(f"--agent: cannot load {reference}: {error}") from None
    if found is None:
        raise UserError(f"--agent: {reference} is None")
    return found


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        create_private(path)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UserError(f"{path}: cannot write it: {error.strerror}") from None
