"""Takes runs into a set, and counts what it leaves out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import msgspec

from spangauge.base.errors import UserError
from spangauge.base.text import counted
from spangauge.export.borrowing import Lender
from spangauge.export.cases import case_of, expectations_of, history_from
from spangauge.export.evalset import EvalSet, Exported
from spangauge.export.pauses import WholeTurns, joined, lacks_its_start, resumes
from spangauge.monitor.causes.questions import question_key
from spangauge.store import Database
from spangauge.store.conversations import ConversationReader
from spangauge.store.review import Correction, Reviews
from spangauge.store.runs import HELD_BYTES, RunReader, StoredRun
from spangauge_scorers import Message, Run
from spangauge_scorers.core.run import MEDIA_GAP

TURNS_HELD = 1000
MOST_TURNS_ASKED = 50
_REPEATING = "repeating another case"
_WITH_MEDIA = "with an image, a sound or a file, which a case cannot hold"


class NothingToExportError(UserError):
    pass


def failures_of(stored: StoredRun) -> tuple[str, ...]:
    failed = (score for score in stored.scores if score.outcome == "fail")
    return tuple(
        dict.fromkeys(f"{each.scorer}: {each.kind}" if each.kind else each.scorer for each in failed)
    )


def looks_healthy(stored: StoredRun) -> bool:
    """For a whole turn. Unscored is not healthy, and neither is a run that shows only part of what it did."""
    run, outcomes = stored.run, {score.outcome for score in stored.scores}
    is_whole = run.status == "ok" and not run.partial and bool((run.output or "").strip())
    has_passed = "pass" in outcomes and not outcomes & {"fail", "error"}
    return is_whole and has_passed and not any(call.failed for call in run.all_tool_calls())


def _why_not_askable(run: Run, *, must_be_whole: bool = True) -> str | None:
    if not (run.input or "").strip():
        return "whose input was not captured"
    return _WITH_MEDIA if must_be_whole and run.context_gap == MEDIA_GAP else None


class _Pick(NamedTuple):
    stored: StoredRun
    parts: list[StoredRun]
    """The runs of its turn, itself included. Any of these may be abridged."""
    corrected: dict[str, Any]
    needs_review: bool
    failed: set[str]
    """The scorers that its turn failed."""
    lacks_media: bool


class _Histories:
    def __init__(self, reader: RunReader) -> None:
        self._reader = reader
        self._turns: dict[int, Run] = {}

    def of(self, run: Run) -> list[Message]:
        if run.history is not None or not run.session_id:
            return run.history or []
        held = sum(len(turn.input or "") + len(turn.output or "") for turn in self._turns.values())
        if len(self._turns) > TURNS_HELD or held > HELD_BYTES:
            self._turns.clear()
        return history_from(self._reader.earlier_turns(run, self._turns), run)


@dataclass(frozen=True)
class _Cases:
    reader: RunReader
    turns: WholeTurns
    reviews: Reviews
    histories: _Histories
    picks: list[_Pick]
    golden: bool
    conversations: ConversationReader | None

    def __len__(self) -> int:
        return len(self.picks)

    def __iter__(self) -> Iterator[Exported]:
        lender = Lender(self.reader)
        for pick in self.picks:
            parts = list(filter(None, map(self.reader.whole, pick.parts)))
            if len(parts) < len(pick.parts) or not (stored := joined(parts, pick.stored.run.id)):
                raise UserError(f"Run {pick.stored.run.id} was deleted during the export. Export again.")
            earlier = self._earlier_turns(stored.run)
            corrections = self.reviews.corrections([each.run.id for each in earlier])
            turns = []
            for each in earlier:
                correction = corrections.get(each.run.id)
                turns.append(self._exported(each, correction.expectations() if correction else {}, lender))
            yield replace(self._exported(stored, pick.corrected, lender), earlier=tuple(turns))

    def _exported(self, stored: StoredRun, corrected: dict[str, Any], lender: Lender) -> Exported:
        run = stored.run
        case = case_of(run, self.histories.of(run), expectations_of(run, corrected, golden=self.golden))
        reviews = tuple(each for each in self.reviews.of(run.id).scores if not each.is_outdated)
        return lender.completed(Exported(case, run, failures_of(stored), reviews))

    def _earlier_turns(self, last: Run) -> list[StoredRun]:
        """As far back as they can be asked again. Any before that are the first one's history."""
        if not (self.conversations and (found := self.conversations.get(last.id))):
            return []
        ids = self.conversations.run_ids(found.id)
        if last.id not in ids or not any(e.outcome == "fail" and e.run_id == last.id for e in found.scores):
            return []
        turns: list[StoredRun] = []
        earlier = self.reader.get_many(ids[: ids.index(last.id)][1 - MOST_TURNS_ASKED :])
        for each, following in zip(earlier, [*(e.run for e in earlier[1:]), last], strict=False):
            if not resumes(following, each.run):
                turn = self.turns.of(each)
                turns = [*turns, turn] if turn and not _why_not_askable(turn.run) else []
        return turns


class Picker:
    def __init__(
        self, database: Database, *, golden: bool, keeps_repeats: bool = False, whole: bool = False
    ) -> None:
        """With `whole`, a run whose conversation failed as a whole brings the turns before it."""
        self._conversations = ConversationReader(database) if whole else None
        self._reader, self._reviews = RunReader(database), Reviews(database)
        self._histories, self._turns = _Histories(self._reader), WholeTurns(database)
        self._golden, self._keeps_repeats = golden, keeps_repeats
        self._is_for_a_gate = golden or whole
        self._taken: dict[str, _Pick] = {}
        self._alike: dict[bytes, list[str]] = {}
        """The ids of the runs taken, by conversation."""
        self._seen: set[str] = set()
        self._offered: set[str] = set()
        self._corrections: dict[str, Correction] = {}
        self._room = HELD_BYTES
        self._left_out: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._taken)

    def failed_scorers(self) -> set[str]:
        return {name for pick in self._taken.values() for name in pick.failed}

    def take(self, runs: Sequence[StoredRun], most: int | None = None) -> None:
        """Every corrected run, and then others until `most` of these are in the set."""
        by_id = {each.run.id: each for each in runs}
        corrections = self._offer(list(by_id))
        count = sum(each.run.id in self._taken for each in runs)
        for listed in sorted(
            runs, key=lambda each: (each.run.id not in corrections, not each.run.expectations)
        ):
            run_id = listed.run.id
            if most is not None and count >= most and run_id not in corrections:
                break
            if run_id not in self._seen:
                self._seen.add(run_id)
                if reason := self._take_one(listed, by_id):
                    self._left_out[reason] += 1
                else:
                    count += 1

    def finish(self, title: str, source: str, out_of: int = 0) -> EvalSet:
        """`source` completes "5 cases from". It is known to have `out_of` runs or more, offered or not."""
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self._left_out.items())
        left_out = f" Runs left out: {reasons}." if reasons else ""
        if not (picks := list(self._taken.values())):
            raise NothingToExportError(f"Nothing to export from {source}.{left_out or ' There are none.'}")
        summary = f"{counted(len(picks), 'case')} from {source}.{left_out}"
        if (passed_over := max(out_of, len(self._offered)) - len(self._seen)) > 0:
            summary += f" This is a sample, which passes over at least {counted(passed_over, 'run')}."
        if twins := sum(len(ids) for ids in self._alike.values() if len(ids) > 1):
            summary += f" Asking the same as another case: {twins:,}."
        if waiting := sum(each.needs_review for each in picks):
            summary += f" Marked as needing review, for lack of a correction or a reference: {waiting:,}."
        if lacking := sum(each.lacks_media for each in picks):
            summary += f" From runs {_WITH_MEDIA}: {lacking:,}."
        if unended := sum(not each.stored.run.complete for each in picks):
            summary += f" From runs that never ended: {unended:,}."
            summary += " Replay cannot reproduce a killed process, so unchanged code can pass those."
        readers = self._reader, self._turns, self._reviews, self._histories
        return EvalSet(title, summary, _Cases(*readers, picks, self._golden, self._conversations))

    def _offer(self, ids: list[str]) -> dict[str, Correction]:
        """Returns their corrections, in the same order."""
        self._corrections |= self._reviews.corrections(set(ids) - self._offered)
        self._offered.update(ids)
        return {each: self._corrections[each] for each in ids if each in self._corrections}

    def _held(self, part: StoredRun) -> StoredRun:
        self._room -= len(msgspec.json.encode(part.run))
        return part if self._room >= 0 else part.abridge()

    def _take_one(self, listed: StoredRun, at_hand: dict[str, StoredRun]) -> str | None:
        """Returns why the run is left out, if it is."""
        parts = self._turns.parts_of(listed, at_hand)
        if (stored := joined(parts, listed.run.id)) is None:
            return "deleted meanwhile"
        run, ids = stored.run, [each.run.id for each in parts]
        self._seen.update(ids)
        corrections = self._offer(ids)
        corrected = {key: v for each in corrections.values() for key, v in each.expectations().items()}
        must_be_whole = self._is_for_a_gate and not corrected
        if why := _why_not_askable(run, must_be_whole=must_be_whole):
            return why
        if must_be_whole and lacks_its_start(parts):
            return "resuming a turn whose start is missing"
        if self._golden and (corrections or not looks_healthy(stored)):
            return "not known to be healthy"
        # As `references`, a golden set is looked up by what the user said.
        question = question_key(run, self._histories.of(run), with_opening=not self._golden)
        alike = self._alike.setdefault(question, [])
        if alike and not (corrected or self._keeps_repeats):
            return _REPEATING
        reviews = (review for each in ids for review in self._reviews.of(each).scores)
        if self._golden and not all(each.agrees or each.is_outdated for each in reviews):
            return "not known to be healthy"
        if alike and not self._keeps_repeats and not self._taken[alike[0]].corrected:
            del self._taken[alike.pop()]  # a corrected run takes the place of its uncorrected twin
            self._left_out[_REPEATING] += 1
        alike.append(run.id)
        needs_review = not expectations_of(run, corrected, golden=self._golden)
        failed = {score.scorer for score in stored.scores if score.outcome == "fail"}
        held = [at_hand.get(each.run.id) or self._held(each) for each in parts]
        lacks_media = run.context_gap == MEDIA_GAP
        self._taken[run.id] = _Pick(listed, held, corrected, needs_review, failed, lacks_media)
        return None
