"""The JSON API under /api/v1."""

from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, FastAPI, Response

from spangauge.store.conversations import StoredConversation
from spangauge.store.runs import RunFilter, RunReader, StoredRun, StoredScore
from spangauge.web.filters import requested_filter
from spangauge.web.responses import POSITION_DIGITS, Cursor, Limit, json_response, or_404, parse_cursor
from spangauge_scorers import Run

SCHEMA_ADDRESS = "#/components/schemas/{name}"


class ScoredRun(Run, kw_only=True):
    """One top-level agent invocation. Null marks what the telemetry does not hold."""

    scores: list[StoredScore]


class RunPage(msgspec.Struct):
    """`is_cut_short` is there only if time ran out before the page was full: older runs may still match."""

    runs: list[ScoredRun]
    next: str | None
    is_cut_short: bool = False


class ConversationPage(msgspec.Struct):
    conversations: list[StoredConversation]
    next: str | None


class ConversationWithRuns(StoredConversation, kw_only=True):
    run_ids: list[str]

    @classmethod
    def of(cls, conversation: StoredConversation, run_ids: list[str]) -> "ConversationWithRuns":
        return cls(**msgspec.structs.asdict(conversation), run_ids=run_ids)


def run_as_json(stored: StoredRun) -> dict[str, Any]:
    return {**msgspec.structs.asdict(stored.run), "scores": stored.scores}


def api_router(reader: RunReader) -> APIRouter:
    router = APIRouter(prefix="/api/v1")

    @router.get("/runs", responses=described("RunPage"))
    def list_runs(
        wanted: Annotated[RunFilter, Depends(requested_filter)], limit: Limit = 100, cursor: Cursor = ""
    ) -> Response:
        """Stored runs with their scores, the latest first. Follow `next` until it is null.

        `attr.NAME=VALUE` filters on a `slice_by` attribute.
        """
        page = reader.search(wanted, limit, parse_cursor(cursor, POSITION_DIGITS))
        next_cursor = None if page.next is None else str(page.next)
        runs = [run_as_json(stored) for stored in page.runs]
        cut = {"is_cut_short": True} if page.is_cut_short else {}
        return json_response({"runs": runs, "next": next_cursor, **cut})

    @router.get("/runs/{run_id}", responses=described("ScoredRun") | {404: {"description": "No such run"}})
    def get_run(run_id: str) -> Response:
        """One run with its scores. The id of a provisional run gives the run that replaced it."""
        return json_response(run_as_json(or_404(reader.follow(run_id), "run")))

    return router


def describe_runs(app: FastAPI) -> None:
    """Adds the schemas of runs to the OpenAPI description. FastAPI cannot read msgspec's types."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        description = generate()
        _, schemas = msgspec.json.schema_components(
            [RunPage, ConversationPage, ConversationWithRuns], ref_template=SCHEMA_ADDRESS
        )
        description["components"]["schemas"].update(schemas)
        return description

    app.openapi = openapi  # type: ignore[method-assign]


def described(name: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {"application/json": {"schema": {"$ref": SCHEMA_ADDRESS.format(name=name)}}}}}
