import pytest

from spangauge.scoring.references import References
from spangauge.store.cleanup import Deletion, Retention
from spangauge.store.conversations import ConversationReader
from spangauge.store.incidents import Feed
from spangauge.store.review import Reviews
from spangauge.store.runs import BackfillScope
from spangauge.worker.jobs.backfill import Backfill
from spangauge.worker.jobs.budget import BackfillBudget
from spangauge.worker.jobs.conversations import ConversationKeeper
from tests.support.records import record, verdict

SILENCE_S = 300


@pytest.fixture
def talking(start):
    """A rig whose judge reads conversations, and passes one whose last answer is `good`."""

    def make(*judges, **settings):
        rig = start(*judges, **settings)
        rig.judge.scope, rig.read = "conversation", []

        def assess(conversation):
            rig.read.append([run.output for run in conversation.runs])
            return rig.judge.assess(conversation.last)

        def wait(seconds):
            rig.now += seconds
            while keeper.step():
                pass

        def say(number, output, *feedback, session_id="a"):
            rig.commit([record(number, *feedback, at=rig.now + number, output=output, session_id=session_id)])
            wait(0)

        keeper = ConversationKeeper(rig.database, rig.admission, SILENCE_S, rig.clock)
        rig.judge.assess_conversation, rig.wait, rig.say = assess, wait, say
        return rig

    return make


def outcomes(rig):
    listed, _ = ConversationReader(rig.database).page(100)
    return [score.outcome for each in listed for score in each.scores]


def test_it_is_scored_after_a_silence_and_its_score_is_replaced_when_it_resumes(talking):
    rig = talking()
    rig.say(1, "hm")
    rig.wait(SILENCE_S - 1)
    rig.say(2, "bad")
    rig.wait(SILENCE_S - 1)
    rig.work()
    assert rig.read == []
    rig.wait(1)
    rig.work()
    assert outcomes(rig) == ["fail"]

    rig.say(3, "good")
    rig.wait(SILENCE_S)
    rig.work()
    assert rig.read == [["hm", "bad"], ["hm", "bad", "good"]]
    assert outcomes(rig) == ["pass"]
    assert rig.rows("SELECT sum(runs), sum(passes) FROM score_trends WHERE width = 3600") == [(1, 1)]
    told = [each for each in Feed(rig.database).read() if each.verdicts]
    assert [(e.is_retracted, e.verdicts[0].passed) for e in told] == [(0, 0), (1, 0), (0, 1)]
    assert len({each.id for each in told}) == 1
    assert told[0].closed_at == told[1].closed_at


@pytest.mark.parametrize("is_claimed", [False, True])
def test_a_verdict_that_the_conversation_overtakes_is_not_stored(talking, is_claimed):
    rig = talking()
    rig.say(1, "bad")
    rig.wait(SILENCE_S)
    if is_claimed:
        rig.dispatcher.step()
    rig.say(2, "good")
    rig.work()
    assert (outcomes(rig), len(rig.read), rig.rows("SELECT * FROM jobs")) == ([], is_claimed, [])
    rig.wait(SILENCE_S)
    rig.work()
    assert outcomes(rig) == ["pass"]


def test_deleting_a_turn_takes_the_verdict_that_may_quote_it(talking):
    rig = talking()
    rig.say(1, "secret")
    rig.say(2, "good")
    rig.wait(SILENCE_S)
    rig.work()
    Deletion(rig.database).delete([f"{1:032x}"], [], rig.now)
    assert (len(rig.read), outcomes(rig)) == (1, [])


@pytest.mark.parametrize(("deleted", "left", "outcome"), [(1, "good", "pass"), (2, "bad", "fail")])
def test_what_is_left_of_a_conversation_is_scored_again(talking, deleted, left, outcome):
    rig = talking()
    rig.say(1, "bad")
    rig.say(2, "good")
    rig.wait(SILENCE_S)
    rig.work()
    Deletion(rig.database).delete([f"{deleted:032x}"], [], rig.now)
    rig.wait(SILENCE_S)
    rig.work()
    assert (rig.read[1:], outcomes(rig)) == ([[left]], [outcome])
    assert rig.rows("SELECT sum(runs) FROM score_trends WHERE width = 3600") == [(1,)]


@pytest.mark.parametrize("has_expired", [False, True])
def test_deleting_a_turn_takes_a_reviewed_verdict_and_outdates_its_review(talking, has_expired):
    rig = talking()
    rig.say(1, "secret")
    rig.say(2, "good")
    rig.wait(SILENCE_S)
    rig.work()
    Reviews(rig.database).judge_score(record(2).run.id, "judge", agrees=True)
    if has_expired:
        later = rig.now + 7200
        assert Retention(rig.database, 3600, 2**40).sweep(later, later)["age"] == 2
    assert rig.rows("SELECT scorer FROM scores") == [("judge",)]
    Deletion(rig.database).delete([f"{1:032x}"], [], rig.now)
    assert rig.rows("SELECT scorer FROM scores") == []
    assert rig.rows("SELECT is_outdated FROM score_reviews") == [(True,)]


def test_a_failure_in_any_turn_summons_the_judge_and_a_backfill_scores_the_rest(talking):
    rig = talking({"judge": (0, "check")})
    rig.say(1, "hm", verdict(False))
    rig.say(2, "bad")
    rig.say(3, "hm", session_id="b")
    rig.say(4, "good", session_id="b")
    rig.wait(SILENCE_S)
    rig.say(5, "still talking", session_id="c")
    rig.work()
    assert rig.read == [["hm", "bad"]]
    assert rig.metric("runs_omitted_total", reason="not_sampled") == 1

    backfill = Backfill(rig.database, rig.dispatcher.lanes[0].entry, References(), BackfillScope(), 1, None)
    backfill.run(BackfillBudget(rig.database, []), lambda _: None)
    assert rig.read[1:] == [["hm", "good"]]
    assert outcomes(rig) == ["pass", "fail"]


def test_the_budget_holds(talking):
    rig = talking(budget={"calls_per_hour": 5})
    rig.commit([record(number, at=rig.now, output="good") for number in range(1, 40)])
    rig.wait(0)
    rig.wait(SILENCE_S)
    rig.work()
    assert len(rig.judge.called_at) <= 5
    assert rig.metric("runs_omitted_total", reason="thinned") >= 30
