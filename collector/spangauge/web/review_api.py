"""Reviews and data sets under /api/v1."""

from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, HTTPException, Request
from pydantic import BaseModel, ConfigDict, Field

from spangauge.scoring.privacy import Privacy
from spangauge.store import Database
from spangauge.store.review import (
    Agreement,
    Dataset,
    Disagreement,
    Queues,
    Reviews,
    RunReview,
    UnknownRunError,
)
from spangauge.store.runs import RunReader
from spangauge.web.pages.identity import named_by_proxy


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Opinion(_Body):
    scorer: str
    agrees: bool
    note: str | None = None
    reviewer: str | None = None


class Expected(_Body):
    expected_response: str | None = None
    expected_tool_calls: list[dict[str, Any] | str] | None = Field(
        None, description="Each a tool's name, or `name` with `args`. An empty list expects no call."
    )
    based_on: float | None = Field(
        None, description="The `corrected_at` that you read, or 0 for none. If it has changed, you get 409."
    )


@dataclass(frozen=True)
class ReviewReceipt(RunReview):
    reviewer_id: str


@dataclass
class Datasets:
    datasets: list[Dataset]


@dataclass
class Members:
    run_ids: list[str]


@dataclass
class Agreements:
    scorers: list[Agreement]


@dataclass
class Disagreements:
    disagreements: list[Disagreement]


def review_router(database: Database, privacy: Privacy, reviewer_header: str | None = None) -> APIRouter:
    router = APIRouter(prefix="/api/v1")
    reviews = Reviews(database, redact=privacy.redactor.value)
    reader = RunReader(database)

    @router.get("/runs/{run_id}/review")
    def get_review(run_id: str) -> RunReview:
        """What reviewers said about a run, and the data sets that it is in."""
        if (stored := reader.follow(run_id)) is None:
            raise UnknownRunError
        return reviews.of(stored.run.id)

    @router.post("/runs/{run_id}/review")
    def review_score(request: Request, run_id: str, opinion: Opinion) -> ReviewReceipt:
        """Agrees or disagrees with a score. With a name, it replaces that caller's earlier review."""
        reviewer = named_by_proxy(request, reviewer_header) or opinion.reviewer
        who = reviews.judge_score(run_id, opinion.scorer, opinion.agrees, opinion.note, reviewer)
        return ReviewReceipt(**vars(reviews.of(run_id)), reviewer_id=who)

    @router.delete("/runs/{run_id}/review")
    def withdraw_review(
        request: Request, run_id: str, scorer: str, reviewer: str = "", reviewer_id: str = ""
    ) -> RunReview:
        """Takes back a review: any by its `reviewer_id`, or one from the API by its `reviewer`."""
        if reviewer_id:
            reviews.withdraw(run_id, scorer, reviewer_id)
        elif not reviewer and (caller := named_by_proxy(request, reviewer_header)):
            reviews.withdraw(run_id, scorer, caller.id)
        else:
            reviews.withdraw_by_name(run_id, scorer, reviewer)
        return reviews.of(run_id)

    @router.put("/runs/{run_id}/correction")
    def correct_run(run_id: str, expected: Expected) -> RunReview:
        """States what the run should have done, in place of any earlier correction. `{}` removes it."""
        reviews.correct(run_id, expected.expected_response, expected.expected_tool_calls, expected.based_on)
        return reviews.of(run_id)

    @router.get("/datasets")
    def list_datasets() -> Datasets:
        """Every data set, by name."""
        return Datasets(reviews.datasets())

    @router.get("/datasets/{name}")
    def get_dataset(name: str) -> Members:
        """A data set's runs, in the order in which they were added."""
        run_ids = reviews.members(name)
        if not run_ids:
            raise HTTPException(404, "There is no such data set.")
        return Members(run_ids)

    @router.put("/datasets/{name}/runs/{run_id}")
    def add_to_dataset(name: str, run_id: str) -> RunReview:
        """Adds a run. The first run makes the data set."""
        reviews.add_to_dataset(run_id, name)
        return reviews.of(run_id)

    @router.delete("/datasets/{name}/runs/{run_id}")
    def remove_from_dataset(name: str, run_id: str) -> RunReview:
        """Removes a run. The data set goes with its last run."""
        reviews.remove_from_dataset(run_id, name)
        return reviews.of(run_id)

    @router.get("/agreement")
    def get_agreement() -> Agreements:
        """For each version of each scorer, its agreement with reviewers."""
        return Agreements(reviews.agreement())

    @router.get("/disagreements")
    def list_disagreements(scorer: str) -> Disagreements:
        """The reviews that disagree with a scorer, the latest first."""
        return Disagreements(Queues(database).disagreements(scorer))

    return router
