"""What an on-call engineer does on an incident's page."""

import json
import re
import time

import pytest
from playwright.sync_api import expect

from spangauge.access.policy import Access
from spangauge.config import Settings
from spangauge.detection.incidents.incident import Cause, Explanation
from spangauge.detection.incidents.inquiry import REVIEW, Finding, Inquiry
from spangauge.detection.incidents.slices import instruction_hash
from spangauge.store.incidents import IncidentStore
from spangauge.store.inquiries import InquiryStore
from spangauge.store.runs import RunReader
from spangauge.web.pages.incident_chart import incident_chart
from spangauge.web.pages.instruction_changes import instruction_changes
from tests.support.browser import PHONE, open_page, scrolls_sideways
from tests.support.records import record, verdict
from tests.support.stored_traffic import open_incident, store
from tests.web.serving import go_to, press, serving
from tests.web.test_overview_and_incidents import client

START = int(time.time()) - 1000
CAREFUL, BRIEF = "Help <them>. Check the seats first. Be kind.", "Help <them>. Be kind. 짧게."
UNREVIEWED = Finding(None, None, None, scorer=REVIEW)
READ, ADMIN = "r" * 32, "a" * 32


def traffic():
    """From the 20th run on, the instructions are new, and every other run fails on another model."""
    return [
        record(
            n,
            verdict(n < 20 or n % 2 == 0),
            at=START + n,
            complete=True,
            input=f"Question {n}",
            instructions=CAREFUL if n < 20 else BRIEF,
            model="small" if n > 20 and n % 2 else "large",
            cost_usd=0.004 if n < 20 else 0.008,
        )
        for n in range(1, 32)
    ]


def incident(database, id="i1", **fields):
    times = {"started_at": START + 20, "opened_at": START + 25}
    open_incident(database, id, agent="helper", **times | fields)
    return IncidentStore(database).get(id).incident


@pytest.mark.slow
def test_each_cause_and_kind_of_failure_leads_to_exactly_its_runs(browser, database):
    namesake = record(
        99, verdict(False), at=START + 22, environment="staging", instructions=BRIEF, model="small"
    )
    with serving(database, [*traffic(), namesake]) as url, open_page(browser, url, viewport=PHONE) as page:
        incident(database, started_at=START + 15)
        causes = [
            Cause(dimension="instruction_hash", value=instruction_hash(BRIEF)),
            Cause(dimension="model", value="small"),
        ]
        IncidentStore(database).explain("i1", Explanation(causes=causes), START)
        page.goto("/incidents/i1")
        assert not scrolls_sideways(page)
        expect(page.locator(".changed-words")).to_contain_text("Help <them>.")
        expect(page.locator(".changed-words del").first).to_contain_text("Check the seats first.")
        expect(page.locator(".changed-words ins").last).to_contain_text("짧게.")
        expect(page.locator(".failure-kind .figure")).to_have_text("6")
        for name, place, count in (("See its runs", 0, 12), ("See its runs", 1, 6), ("failed", 0, 6)):
            page.goto("/incidents/i1")
            page.get_by_role("link", name=name, exact=True).nth(place).click()
            expect(page.get_by_role("status")).to_have_text(f"{count} runs match")


@pytest.mark.slow
def test_open_incidents_lead_the_list_and_the_others_say_how_they_ended(browser, database):
    with serving(database, []) as url, open_page(browser, url, viewport=PHONE) as page:
        incident(database)
        for resolution in ("recovered", "accepted", "scorer_changed"):
            incident(database, resolution, resolved_at=START + 90, resolution=resolution)
        page.goto("/")
        go_to(page, "Incidents")
        expect(page.locator(".event .badge")).to_have_text(
            ["degraded", "no longer watched", "accepted", "recovered"]
        )
        expect(page.locator(".event h3").first).to_have_text(re.compile("^helper"))


@pytest.mark.slow
def test_a_drift_offers_one_sample_after_another_to_read_in_place(browser, database):
    runs, inquiries = traffic(), InquiryStore(database)
    with serving(database, runs) as url, open_page(browser, url) as page:
        drift = incident(database, kind="drift", scorer="cost", baseline=0.004, current=0.008)
        times = {"changed_at": drift.started_at, "began_at": drift.opened_at}
        inquiries.save(
            Inquiry(
                id="q",
                key=drift.agent_key,
                drifts=["i1"],
                findings=[UNREVIEWED],
                **times,
            )
        )
        seqs = RunReader(database).seqs_of([runs[0].run.id, runs[-1].run.id])
        with inquiries.changing() as connection:
            inquiries.add_samples(connection, "q", REVIEW, list(zip(seqs, (False, True), strict=True)))
        page.goto("/incidents/i1")
        expect(page.locator(".chart")).to_be_in_viewport()
        sample = page.get_by_role("form", name="Sample")
        for question, answer in (("Question 1", "Good"), ("Question 31", "Bad")):
            expect(sample.locator(".user .text")).to_have_text(question)
            expect(sample.locator("time")).to_have_count(0)
            press(sample, answer)
        expect(page.get_by_text("No sample is waiting")).to_be_in_viewport()
    assert [each.good for each in inquiries.offered("q")] == [True, False]


@pytest.mark.slow
def test_an_export_asks_for_the_sign_in_and_accepting_for_the_admin_token(browser, database):
    access = Access.of(Settings(), {"SPANGAUGE_READ_TOKEN": READ, "SPANGAUGE_ADMIN_TOKEN": ADMIN})
    with serving(database, traffic(), access=access) as url, browser.new_page(base_url=url) as page:
        incident(database)
        page.goto("/incidents/i1")
        page.get_by_label("Read token").fill(READ)
        press(page, "Sign in")
        page.context.clear_cookies()
        press(page, "Export ADK eval set", "link")
        page.get_by_label("Read token").fill(READ)
        with page.expect_download() as download:
            page.get_by_role("button", name="Sign in").click()
        assert json.loads(download.value.path().read_bytes())["eval_cases"]

        page.goto("/incidents/i1")
        page.get_by_text("Accept new level").click()
        press(page, "Accept as healthy")
        for token, is_accepted in ((READ, False), (ADMIN, True)):
            page.get_by_label("Admin token").fill(token)
            press(page, "Accept as healthy")
            assert IncidentStore(database).get("i1").accept_asked == is_accepted
        expect(page.get_by_role("status")).to_contain_text("You accepted the new level")


@pytest.mark.parametrize("ended_at", [None, START + 90], ids=["open", "ended"])
def test_a_score_that_fell_is_not_called_into_doubt_for_lack_of_reviews(database, ended_at):
    key = incident(database).agent_key
    times = {"changed_at": START, "began_at": START, "ended_at": ended_at}
    InquiryStore(database).save(Inquiry(id="q", key=key, events=["i1"], findings=[UNREVIEWED], **times))
    assert "Is it worse?" not in client(database).get("/incidents/i1").raise_for_status().text


def test_the_axis_of_a_cost_drift_fits_its_dollars(database):
    store(database, *traffic())
    chart = incident_chart(database, incident(database, kind="drift", scorer="cost", baseline=0.004))
    assert (chart.y(0.004), chart.y(0.008)) == (50, 0)


def test_changed_instructions_keep_only_the_words_near_a_change():
    rules = [f"Rule {n} holds." for n in range(5000)]
    before = " ".join(rules)
    after = " ".join(["First.", *rules[:2500], *rules[2501:]])
    changes = instruction_changes(before, before.replace("Rule 70 holds", "Rule 70 fails"))
    assert [each for each in changes if each.change != "kept"] == [
        ("removed", "holds. "),
        ("added", "fails. "),
    ]
    assert sum(len(each.text) for each in changes) < 400
    assert instruction_changes("Be kind.\n\nGo.", "Be quick.\n\nGo.")[1] == ("removed", "kind. ")
    assert instruction_changes(before, after)[0] == ("added", "First. ")
    assert instruction_changes(before, f" {before}\n") == []
