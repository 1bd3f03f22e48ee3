"""When all services fall silent at once, what is in front of us is away, and no agent has crashed."""

import itertools

import pytest

from spangauge.traces.assemble.recorder import OUTAGE
from tests.support.spans import span, whole_run
from tests.traces.assemble.bench import Bench


class Site(Bench):
    def __init__(self):
        super().__init__()
        self.now, self.traces = 0, itertools.count(100)

    def serve(self, seconds, *services, gap_s=5, **fields):
        for _ in range(seconds // gap_s):
            self.now += gap_s
            self.at(self.now, [span(1, trace=next(self.traces), service=each, **fields) for each in services])
        return self

    def cut_off(self):
        self.at(self.now, whole_run()[:2])
        return self

    def outcome(self):
        self.now += 600
        self.at(self.now)
        return [(run.status, run.limit) for run in self.runs]


def test_a_run_that_a_collector_holds_back_is_not_scored_until_its_end_comes():
    site = Site().serve(400, "shop", "web").cut_off()
    assert site.outcome() == [("incomplete", OUTAGE)]
    site.at(site.now, whole_run()[2:])
    assert site.outcome() == [("ok", None)]


def test_a_collector_that_restarts_and_loses_its_queue_makes_no_crash():
    site = Site().serve(400, "shop", "web").cut_off()
    site.now += 60
    assert site.serve(400, "shop", "web").outcome() == [("incomplete", OUTAGE)]


@pytest.mark.parametrize(
    "history",
    [
        lambda site: site.serve(400, "shop").cut_off(),
        lambda site: site.serve(400, "shop", "web").cut_off().serve(400, "web"),
        lambda site: site.serve(400, "shop", "web").serve(100, "shop").cut_off(),
        lambda site: site.serve(100, "shop", "web").cut_off(),
        lambda site: site.serve(400, "worker", parent=7, parent_is_remote=True).cut_off(),
        lambda site: site.serve(20_000, "cron", gap_s=200).cut_off(),
        lambda site: site.serve(400, "web").cut_off().serve(150, "web"),
    ],
    ids=[
        "the only service",
        "another goes on",
        "the other stopped before",
        "too short a history",
        "the other only works for it",
        "the other is rarely heard",
        "it stopped well before",
    ],
)
def test_a_service_that_dies_has_still_crashed(history):
    assert history(Site()).outcome() == [("incomplete", None)]


def test_services_that_die_together_again_and_again_are_excused_once():
    site = Site().serve(400, "shop", "sidecar")
    for _ in range(4):
        site.serve(120, "shop", "sidecar").at(site.now, whole_run(trace=next(site.traces))[:2])
        site.now += 80
    assert [limit for _, limit in site.serve(400, "shop", "sidecar").outcome()] == [OUTAGE, None, None, None]


def test_a_crowd_of_rare_services_does_not_push_out_the_witness():
    site = Site().serve(400, "web").serve(5, *(f"job{number}" for number in range(1001)))
    assert site.serve(30, "web").cut_off().outcome() == [("incomplete", OUTAGE)]


@pytest.mark.parametrize(("hours", "later"), [(0.5, None), (24, None), (48, OUTAGE)])
def test_a_job_that_ends_every_day_excuses_no_more_crashes(hours, later):
    site = Site()
    for _ in range(3):
        site.serve(400, "job").at(site.now, whole_run(trace=next(site.traces))[:2])
        site.now += hours * 3600
    assert [limit for _, limit in site.outcome()] == [OUTAGE, later, later]
