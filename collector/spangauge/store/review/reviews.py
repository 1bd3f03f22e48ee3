"""What reviewers say about runs: verdicts on scores, corrections, and named data sets."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import msgspec
import sqlalchemy as sa

from spangauge.base.clock import Now, service_time
from spangauge.base.errors import UserError
from spangauge.base.text import clean
from spangauge.store.conversations.whole import MOST_TURNS
from spangauge.store.db.database import Database, chunks
from spangauge.store.db.inserting import insert_rows
from spangauge.store.db.schema import (
    corrections,
    dataset_runs,
    kept_runs,
    replaced_runs,
    score_reviews,
    scores,
)
from spangauge.store.review import entries
from spangauge.store.review.agreement import Agreement
from spangauge.store.review.reviewed_copies import keep, release_if_unused
from spangauge.store.review.reviewers import Reviewer, api_caller, checked_name, is_api_caller
from spangauge.store.runs.reader import RunReader, StoredRun
from spangauge.store.runs.replacing import verdict_marks


class UnknownRunError(UserError):
    def __init__(self) -> None:
        super().__init__("There is no such run. Retention may have deleted it.")


class ReplacedRunError(UserError):
    """What was said of a provisional run does not hold for the run that took its place."""


class StaleCorrectionError(UserError):
    def __init__(self) -> None:
        super().__init__("The correction was changed while you were writing yours.")


@dataclass(frozen=True)
class ScoreReview:
    scorer: str
    reviewer_id: str
    reviewer: str
    version: str
    outcome: str
    """With `version`, the score as it was when it was reviewed."""
    agrees: bool
    note: str
    reviewed_at: float
    is_outdated: bool = False
    """The run was provisional, and this verdict went with it. The review counts for nothing."""

    @property
    def verdict(self) -> str:
        """What the reviewer holds that the outcome should be."""
        return "pass" if (self.outcome == "pass") == self.agrees else "fail"


@dataclass(frozen=True)
class Correction:
    """A field that is None was not corrected."""

    expected_response: str | None
    expected_tool_calls: list[dict[str, Any]] | None
    corrected_at: float

    def expectations(self) -> dict[str, Any]:
        """What to lay over `run.expectations`."""
        both = {"expected_response": self.expected_response, "expected_tool_calls": self.expected_tool_calls}
        return {key: value for key, value in both.items() if value is not None}


@dataclass(frozen=True)
class RunReview:
    scores: list[ScoreReview]
    correction: Correction | None
    datasets: list[str]

    def note_of(self, scorer: str, reviewer_id: str) -> str:
        notes = {(each.scorer, each.reviewer_id): each.note for each in self.scores if not each.is_outdated}
        return notes.get((scorer, reviewer_id), "")


@dataclass(frozen=True)
class Dataset:
    name: str
    runs: int
    updated_at: float


class Reviews:
    def __init__(
        self,
        database: Database,
        clock: Now = service_time,
        redact: Callable[[Any], Any] = lambda value: value,
    ) -> None:
        self._database = database
        self._reader = RunReader(database)
        self._clock = clock
        self._redact = redact

    def judge_score(
        self,
        run_id: str,
        scorer: str,
        agrees: bool,
        note: str | None = "",
        reviewer: Reviewer | str | None = "",
    ) -> str:
        """Replaces what this reviewer said about this score before, and returns the reviewer's id.

        A name alone stands for a caller of the API.
        """
        note = self._redact(entries.text_of(note, "The note", entries.MAX_NOTE))
        who = reviewer if isinstance(reviewer, Reviewer) else api_caller(reviewer)
        with self._changing(run_id, scorer) as (connection, run_id):
            seq = sa.select(kept_runs.c.seq).where(kept_runs.c.id == run_id, kept_runs.c.kept_for == run_id)
            verdicts = scores.select().where(
                scores.c.run_seq.in_(seq), scores.c.outcome.in_(["pass", "fail"])
            )
            by_scorer = {row.scorer: row for row in connection.execute(verdicts)}
            if (score := by_scorer.get(scorer)) is None:
                others = f" It has verdicts from {', '.join(sorted(by_scorer))}." if by_scorer else ""
                raise UserError(f"This run has no pass or fail from {scorer!r} to review.{others}")
            review = ScoreReview(
                scorer, who.id, who.name, score.version, score.outcome, agrees, note, self._clock()
            )
            connection.execute(_delete_review(run_id, scorer, who.id))
            connection.execute(score_reviews.insert().values(run_id=run_id, **vars(review)))
        return who.id

    def rename(self, reviewer: Reviewer) -> None:
        """Puts the name on all that this reviewer has said."""
        theirs = score_reviews.update().filter_by(reviewer_id=reviewer.id)
        with self._database.writing() as connection:
            connection.execute(theirs.values(reviewer=reviewer.name))

    def withdraw(self, run_id: str, scorer: str, reviewer_id: str) -> None:
        with self._changing(run_id) as (connection, run_id):
            connection.execute(_delete_review(run_id, clean(scorer), clean(reviewer_id)))

    def withdraw_by_name(self, run_id: str, scorer: str, name: str) -> None:
        """For a caller of the API, so it leaves the reviews from browsers, whatever their names."""
        named = sa.select(score_reviews.c.reviewer_id).filter_by(
            scorer=clean(scorer), reviewer=checked_name(name)
        )
        with self._changing(run_id) as (connection, run_id):
            ids = [each for each in connection.scalars(named.filter_by(run_id=run_id)) if is_api_caller(each)]
            if len(ids) > 1:
                raise UserError(f"{len(ids)} reviews of this score have no name. Say which with reviewer_id.")
            if ids:
                connection.execute(_delete_review(run_id, scorer, ids[0]))

    def correct(
        self,
        run_id: str,
        expected_response: str | None = None,
        expected_tool_calls: Any = None,
        based_on: float | None = None,
    ) -> None:
        """Replaces the run's correction; two blanks remove it. The calls are a list, or its JSON.

        `based_on` is the `corrected_at` of the correction that the writer saw, or 0 for none. With it,
        any other correction stays, and this one is refused.
        """
        response = entries.text_of(expected_response, "The expected answer", entries.MAX_EXPECTATION)
        response, calls = self._redact([response, entries.expected_calls(expected_tool_calls)])
        correction = Correction(response or None, calls, self._clock())
        with self._changing(run_id) as (connection, run_id):
            body = connection.scalar(sa.select(corrections.c.body).filter_by(run_id=run_id))
            saved = msgspec.json.decode(body, type=Correction) if body else Correction(None, None, 0)
            if based_on not in (None, saved.corrected_at):
                if saved.expectations() == correction.expectations():  # such as a form that is sent twice
                    return
                raise StaleCorrectionError
            connection.execute(corrections.delete().where(corrections.c.run_id == run_id))
            if correction.expectations():
                body = msgspec.json.encode(correction)
                connection.execute(corrections.insert().values(run_id=run_id, body=body))

    def add_to_dataset(self, run_id: str, name: str) -> str:
        """Returns the name as it is stored."""
        name = entries.dataset_name(name)
        with self._changing(run_id) as (connection, run_id):
            if connection.execute(dataset_runs.select().filter_by(name=name, run_id=run_id)).first() is None:
                member = {"name": name, "run_id": run_id, "added_at": self._clock()}
                connection.execute(dataset_runs.insert().values(member))
        return name

    def add_turns_to_dataset(self, run_ids: Sequence[str], name: str) -> str:
        """Adds the turns of one conversation, in order. Returns the name as it is stored."""
        name, now = entries.dataset_name(name), self._clock()
        if len(run_ids) > MOST_TURNS:
            raise UserError(f"This conversation has more than {MOST_TURNS:,} turns. Add single runs instead.")
        with self._database.writing() as connection:
            # Each is kept for itself, and so the earlier turns of each are kept too.
            kept = [run_id for run_id in run_ids if keep(connection, run_id, ())]
            members = [(name, run_id, now + at * 1e-6) for at, run_id in enumerate(kept)]
            insert_rows(connection, dataset_runs, ("name", "run_id", "added_at"), members)
        return name

    def remove_from_dataset(self, run_id: str, name: str) -> None:
        with self._changing(run_id) as (connection, run_id):
            connection.execute(
                dataset_runs.delete().filter_by(name=entries.dataset_name(name), run_id=run_id)
            )

    def of(self, run_id: str) -> RunReview:
        """The id of a replaced run gives what was said of the run that took its place."""
        if not self._reader.seqs_of([run_id]) and (heir := self._reader.follow(run_id)):
            run_id = heir.run.id
        reviewed = score_reviews.select().where(score_reviews.c.run_id == run_id)
        names = sa.select(dataset_runs.c.name).where(dataset_runs.c.run_id == run_id)
        with self._database.reading() as connection:
            rows = connection.execute(reviewed.order_by(score_reviews.c.reviewed_at)).all()
            datasets = sorted(connection.scalars(names))
        reviews = msgspec.convert(rows, list[ScoreReview], from_attributes=True)
        return RunReview(reviews, self.corrections([run_id]).get(run_id), datasets)

    def of_scorer(self, scorer: str) -> dict[str, list[ScoreReview]]:
        """By run, the reviews that count of any version's scores. The latest come first."""
        c = score_reviews.c
        query = score_reviews.select().where(c.scorer == clean(scorer), ~c.is_outdated)
        found: dict[str, list[ScoreReview]] = {}
        for row in self._database.rows(query.order_by(c.reviewed_at.desc(), c.run_id)):
            found.setdefault(row.run_id, []).append(msgspec.convert(row, ScoreReview, from_attributes=True))
        return found

    def corrections(self, run_ids: Collection[str]) -> dict[str, Correction]:
        return {
            run_id: msgspec.json.decode(body, type=Correction)
            for ids in chunks(list(run_ids))
            for run_id, body in self._database.rows(corrections.select().where(corrections.c.run_id.in_(ids)))
        }

    def datasets(self) -> list[Dataset]:
        query = sa.select(dataset_runs.c.name, sa.func.count(), sa.func.max(dataset_runs.c.added_at))
        rows = self._database.rows(query.group_by(dataset_runs.c.name).order_by(dataset_runs.c.name))
        return [Dataset(*row) for row in rows]

    def members(self, name: str) -> list[str]:
        """The ids of a data set's runs, in the order in which they were added. Empty if there is none."""
        query = sa.select(dataset_runs.c.run_id).filter_by(name=entries.name_of(name, "The data set's name"))
        with self._database.reading() as connection:
            return list(connection.scalars(query.order_by(dataset_runs.c.added_at, dataset_runs.c.run_id)))

    def dataset(self, name: str, limit: int | None = None, offset: int = 0) -> list[StoredRun]:
        """Large runs are abridged."""
        return self._reader.listed(self._reader.seqs_of(self.members(name)[offset:][:limit]))

    def agreement(self) -> list[Agreement]:
        """For each version of each scorer, the one last reviewed first."""
        c = score_reviews.c
        cells = [
            sa.func.count().filter(c.outcome == outcome, c.agrees == agrees)
            for outcome in ("pass", "fail")
            for agrees in (True, False)
        ]
        query = sa.select(c.scorer, c.version, *cells).where(~c.is_outdated).group_by(c.scorer, c.version)
        rows = self._database.rows(query.order_by(c.scorer, sa.func.max(c.reviewed_at).desc()))
        return [Agreement.of(*row) for row in rows]

    @contextmanager
    def _changing(self, named: str, scorer: str | None = None) -> Iterator[tuple[sa.Connection, str]]:
        """Gives the id that the run has now. Afterwards it is kept if, and only if, anything refers to it."""
        if (stored := self._reader.follow(named)) is None:
            raise UnknownRunError
        run_id = stored.run.id
        turns = [each.run.id for each in self._reader.conversation(stored.run)]
        earlier = turns[: turns.index(run_id)] if run_id in turns else []
        with self._database.writing() as connection:
            if not keep(connection, run_id, earlier):
                raise UnknownRunError
            if named != run_id:
                _check_moves(connection, named, stored, scorer)
            yield connection, run_id
            release_if_unused(connection, run_id)


def _check_moves(connection: sa.Connection, old_id: str, heir: StoredRun, scorer: str | None) -> None:
    """Allows what would have moved to the heir, and still counted, had it been said before the correction."""
    if (old := connection.execute(replaced_runs.select().filter_by(id=clean(old_id))).first()) is None:
        raise UnknownRunError
    if old.verdicts is None:
        raise ReplacedRunError(f"The run was provisional, and is now a part of run {heir.run.id}.")
    if scorer is not None:
        now = connection.execute(scores.select().filter_by(run_seq=heir.seq, scorer=clean(scorer))).all()
        if verdict_marks(now) not in old.verdicts:
            raise ReplacedRunError(
                f"The run was provisional, and this score has changed. Review it again in run {heir.run.id}."
            )


def _delete_review(run_id: str, scorer: str, reviewer_id: str) -> sa.Delete:
    return score_reviews.delete().filter_by(run_id=run_id, scorer=scorer, reviewer_id=reviewer_id)
