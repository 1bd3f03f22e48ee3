import itertools

import pytest
from fastapi.testclient import TestClient
from prometheus_client import CollectorRegistry

from spangauge.detection.incidents.incident import Cause, Explanation
from spangauge.monitor import Monitor, MonitorGauges
from spangauge.monitor.causes.explainer import Explainer
from spangauge.store.cleanup.retention import Retention
from spangauge.store.db.schema import monitor_state
from spangauge.store.incidents.feed import Feed
from spangauge.store.incidents.incidents import IncidentStore
from spangauge.store.runs.writer import RunWriter
from spangauge.web.app import web_app
from spangauge_scorers import Feedback
from tests.support.records import record, verdict

DAY = 86400


class Rig:
    def __init__(self, database):
        self.database = database
        self.now = 1.7e9
        self.numbers = itertools.count(1)
        self.api = TestClient(web_app(CollectorRegistry(), database, list), base_url="http://localhost")
        self.restart()

    def restart(self):
        self.monitor = Monitor(self.database, 900, 100, lambda: self.now)

    def runs(self, count, feedback, **fields):
        RunWriter(self.database).commit(
            [record(next(self.numbers), feedback, at=self.now, **fields) for _ in range(count)]
        )
        self.wait(1)

    def wait(self, seconds):
        self.now += seconds
        while self.monitor.step():
            pass

    def regress(self):
        self.runs(300, verdict(True))
        self.runs(30, verdict(False))
        (incident,) = self.incidents()
        return incident

    def incidents(self, **query):
        return self.api.get("/api/v1/incidents", params=query).json()["incidents"]

    def samples(self, name):
        families = MonitorGauges(self.monitor).collect()
        return [each for family in families for each in family.samples if each.name == f"spangauge_{name}"]

    def gauge(self, name):
        return next((each.value for each in self.samples(name)), None)


@pytest.fixture
def rig(database):
    return Rig(database)


def test_an_incident_shows_in_the_api_and_the_gauges_until_it_resolves(rig):
    incident = rig.regress()
    wanted = {"service_name": "shop", "agent": "helper", "scorer": "check", "kind": "degradation"}
    assert incident.items() >= (wanted | {"state": "open", "baseline": 1.0, "causes": []}).items()
    assert incident["current"] < 0.3
    assert (rig.gauge("degraded"), rig.gauge("quality_baseline"), rig.gauge("incident_info")) == (1, 1, 1)
    rig.runs(200, verdict(True))
    assert [each["state"] for each in rig.incidents()] == ["resolved"]
    assert (rig.gauge("degraded"), rig.gauge("incident_info"), rig.incidents(state="open")) == (0, None, [])


def test_a_change_in_long_runs_is_dated_by_when_they_began(rig):
    def ended(number, passed, version):
        made = record(number, verdict(passed), at=began_at + number, version=version, duration_s=600.0)
        return made._replace(closed_at=began_at + number + 600)

    began_at = rig.now
    RunWriter(rig.database).commit([ended(n, n <= 300, "1" if n <= 300 else "2") for n in range(1, 341)])
    rig.wait(1000)
    rig.wait(60)  # a shared store holds runs back, to put them in order
    Explainer(rig.database, lambda: rig.now).step()
    (stored,) = IncidentStore(rig.database).find()
    assert stored.incident.started_at == pytest.approx(began_at + 301, abs=2)
    assert [(each.dimension, each.value) for each in stored.explanation.causes] == [("version", "2")]


def test_a_stored_refusal_reaches_the_monitor_as_no_attempt(database):
    RunWriter(database).commit([record(1, verdict(False, "refusal"), input="Help.", output="I can't.")])
    assert [each.gaps for each in Feed(database).read()] == [["attempt"]]


def test_errors_and_skips_are_no_observations(rig):
    rig.runs(300, verdict(True))
    rig.runs(200, Feedback(name="check", error="down"))
    rig.runs(200, Feedback(name="check", reason="no_reference"))
    assert (rig.incidents(), rig.gauge("degraded")) == ([], 0)


def test_an_open_incident_outlives_restarts_and_silence(rig):
    incident = rig.regress()
    rig.restart()
    assert rig.gauge("degraded") == 1
    rig.wait(40 * DAY)
    Retention(rig.database, 30 * DAY, 2**30).sweep(rig.now, rig.now)
    rig.restart()
    rig.wait(11)
    assert (rig.gauge("degraded"), rig.gauge("quality_score")) == (1, None)
    assert [each["id"] for each in rig.incidents(state="open")] == [incident["id"]]


def test_a_quiet_agent_leaves_the_gauges_and_keeps_its_baseline(rig):
    rig.runs(300, verdict(True))
    rig.wait(3 * DAY)
    rig.restart()
    assert rig.gauge("degraded") is None
    rig.runs(10, verdict(False))
    assert rig.gauge("degraded") == 1


def test_a_failed_save_loses_no_resolution(rig, monkeypatch):
    rig.regress()
    with monkeypatch.context() as patch:
        patch.setattr("spangauge.store.incidents.feed.write_incidents", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            rig.runs(200, verdict(True))
    rig.wait(1)
    assert [each["resolution"] for each in rig.incidents()] == ["recovered"]


def test_damaged_state_is_learned_anew(rig):
    rig.regress()
    with rig.database.writing() as connection:
        connection.execute(monitor_state.update().values(body=b"\0"))
    rig.restart()
    rig.runs(300, verdict(True))
    rig.wait(11)
    assert [each["resolution"] for each in rig.incidents()] == ["baseline_lost"]
    assert rig.gauge("quality_baseline") == 1


def test_accepting_resolves(rig):
    path = f"/api/v1/incidents/{rig.regress()['id']}"
    assert rig.api.post(f"{path}/accept").status_code == 202
    rig.wait(1)
    rig.runs(300, verdict(False))
    assert (rig.api.get(path).json()["resolution"], rig.gauge("degraded")) == ("accepted", 0)
    assert rig.api.post("/api/v1/incidents/none/accept").status_code == 404


def test_the_top_cause_labels_the_incident(rig):
    incident = rig.regress()
    explanation = Explanation(causes=[Cause(dimension="version", value="2")])
    IncidentStore(rig.database).explain(incident["id"], explanation, rig.now)
    rig.wait(1)
    assert [each.labels["cause"] for each in rig.samples("incident_info")] == ["version=2"]


@pytest.mark.parametrize(
    ("public", "label"), [((), "user.email"), (["user.email"], "user.email=a@b.example")]
)
def test_an_attributes_value_stays_out_of_the_label_unless_it_is_public(rig, public, label):
    explanation = Explanation(causes=[Cause(dimension="user.email", value="a@b.example")])
    IncidentStore(rig.database).explain(rig.regress()["id"], explanation, rig.now)
    rig.wait(1)
    (info,) = (
        each for each in MonitorGauges(rig.monitor, public).collect() if each.name.endswith("incident_info")
    )
    assert [each.labels["cause"] for each in info.samples] == [label]
    assert rig.incidents()[0]["causes"][0]["value"] == "a@b.example"


@pytest.mark.parametrize(
    ("fields", "signals"),
    [
        ({}, ["unanswered"]),
        ({"partial": True}, ["unanswered"]),
        ({"answer_unseen": True}, []),
        ({"paused": True}, []),
        ({"guardrail": "jailbreak"}, []),
        ({"partial": True, "limit": "spangauge was down"}, []),
    ],
)
def test_runs_that_end_with_no_answer_are_a_drift_although_every_scorer_skips_them(database, fields, signals):
    rig = Rig(database)
    rig.runs(300, verdict(True), output="Done.")
    rig.runs(60, Feedback(name="check", reason="not_captured"), output=None, **fields)
    assert [(each["kind"], each["scorer"]) for each in rig.incidents()] == [
        ("drift", name) for name in signals
    ]
