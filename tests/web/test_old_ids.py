"""The id that a provisional run had leads to the run that took its place."""

import pytest

from spangauge.store.conversations import Grouping
from spangauge.store.review import Reviews
from spangauge.store.runs import RunWriter
from tests.store.runs.test_replacing import completed, crashed, form
from tests.support.records import verdict
from tests.web.test_overview_and_incidents import client


def replaced(database, old, times=1):
    writer, new = RunWriter(database), old
    writer.commit([old])
    for revision in range(1, times + 1):
        writer.commit([new := completed(new, root=revision + 1, revision=revision)])
    return client(database), old.run.id, new.run.id


@pytest.mark.parametrize("agent", ["helper", "searcher"])
def test_reading_follows_it(database, agent):
    web, old, new = replaced(database, crashed(agent=agent))
    Reviews(database).correct(new, "Yes.")
    Grouping(database).step(200)
    for path in ("runs/{}", "runs/{}/review", "runs?text={}", "conversations/{}", "export?conversation={}"):
        by_old, by_new = (web.get("/api/v1/" + path.format(each)) for each in (old, new))
        assert by_old.status_code == 200, path
        assert new in by_old.text or by_old.json() == by_new.json(), path
    assert [web.get(f"/{path}/{old}").status_code for path in ("runs", "conversations")] == [200, 200]


@pytest.mark.parametrize("times", [1, 2])
def test_changes_land_on_the_completed_run_unless_the_score_has_changed(database, times):
    web, old, new = replaced(database, crashed(), times)
    assert web.post(f"/api/v1/runs/{old}/review", json={"scorer": "polite", "agrees": True}).is_success
    changed = web.post(f"/api/v1/runs/{old}/review", json={"scorer": "check", "agrees": False})
    assert changed.status_code == 409
    assert new in changed.text
    assert web.put(f"/api/v1/datasets/d/runs/{old}").json()["datasets"] == ["d"]
    assert web.post(f"/runs/{old}", data={"action": "correct", "based_on": 0, "answer": "Yes."}).is_success
    review = Reviews(database).of(new)
    assert ([each.scorer for each in review.scores], review.datasets) == (["polite"], ["d"])
    assert review.correction.expected_response == "Yes."
    assert web.delete(f"/api/v1/runs/{old}/review?scorer=polite").json()["scores"] == []


@pytest.mark.parametrize("scorer", ["check", "judge"])
def test_the_form_keeps_the_note_of_a_refused_verdict(database, scorer):
    web, old, _ = replaced(database, form(0, verdict(False), verdict(False, "judge")))
    sent = {"action": f"disagree:{scorer}", f"note:{scorer}": "Only slow.", f"shown:note:{scorer}": ""}
    page = web.post(f"/runs/{old}", data=sent).text
    assert "Not saved" in page
    assert "Only slow." in page


def test_a_merged_runs_correction_is_not_given_to_its_parent(database):
    web, old, new = replaced(database, crashed(agent="searcher"))
    assert web.put(f"/api/v1/runs/{old}/correction", json={"expected_response": "Three."}).status_code == 409
    assert Reviews(database).of(new).correction is None
