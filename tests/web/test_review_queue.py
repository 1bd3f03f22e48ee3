"""Review as a queue, and what a reviewer meets on the way."""

import html
import json
import re
import time

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect
from prometheus_client import CollectorRegistry

from spangauge.config import Settings
from spangauge.store.review import Reviews
from spangauge.store.runs import OpenTraces
from spangauge.traces.assemble.shelf import Kept, Part
from spangauge.web.app import web_app
from spangauge.web.pages.site import Site
from spangauge_scorers import ToolCall
from tests.support.browser import PHONE, open_page, run_browser, scrolls_sideways
from tests.support.records import record, verdict
from tests.support.stored_traffic import store
from tests.web.serving import press, serving

NOW = time.time()


def asked(number, passed=False, **fields):
    return record(number, verdict(passed), at=NOW - 1000 + number, input=f"Question {number}", **fields)


def client_of(database, *records, **settings):
    store(database, *records)
    app = web_app(CollectorRegistry(), database, list, Site(Settings(**settings)))
    return TestClient(app, base_url="http://localhost")


def questions(answer):
    return [int(number) for number in re.findall(r"Question (\d+)", answer.raise_for_status().text)]


@pytest.mark.slow
def test_a_reviewer_works_through_a_filter_and_lists_the_disagreements(database):
    runs = [asked(number, passed=number > 3) for number in range(1, 6)]
    reviews = Reviews(database)
    with (
        serving(database, runs) as url,
        run_browser() as browser,
        open_page(browser, url, viewport=PHONE) as page,
    ):
        reviews.judge_score(runs[1].run.id, "check", True, reviewer="Kim")
        page.goto("/review?outcome=fail")
        expect(page.get_by_text("1 of 3 reviewed")).to_be_visible()
        assert not scrolls_sideways(page)
        press(page, "Continue", "link")
        store(database, asked(9))
        press(page, "Disagree")
        steps = page.get_by_label("Review queue")
        expect(steps).to_contain_text("1 of 3 · 2 reviewed, including this one")
        expect(steps).to_be_in_viewport()
        press(page, "Next unreviewed", "link")
        expect(page.locator("#conversation")).to_contain_text("Question 1")
        press(page, "Previous", "link")
        for answer, left in (("Keep it", 1), ("Withdraw their review", 0)):
            press(page, "Withdraw")
            expect(page.get_by_role("alert")).to_contain_text("This review is Kim")
            press(page, answer)
            assert len(reviews.of(runs[1].run.id).scores) == left
        press(page, "Next", "link")
        press(page, "Finish", "link")
        press(page, "check on 1 run", "link")
        assert page.locator(".gist a").all_inner_texts() == ["Question 3"]


@pytest.mark.slow
def test_two_reviewers_whom_a_proxy_names_share_a_random_sample(database):
    with (
        serving(database, list(map(asked, range(1, 21))), Settings(reviewer_header="X-User")) as url,
        run_browser() as browser,
        open_page(browser, url, extra_http_headers={"X-User": "kim"}) as kim,
        open_page(browser, url, extra_http_headers={"X-User": "lee"}) as lee,
    ):
        kim.goto("/review")
        kim.get_by_label("Sample size").fill("3")
        press(kim, "Draw a random sample")
        lee.goto(kim.url)
        drawn = kim.locator(".gist a").all_inner_texts()
        expect(lee.locator(".gist a")).to_have_text(drawn)
        for page in (kim, lee):
            press(page, "Start reviewing", "link")
        press(kim, "Agree")
        press(kim, "Next", "link")
        press(kim, "Agree")
        press(lee, "Disagree")
        expect(lee.locator(".verdict")).to_contain_text(["kim agrees", "lee (you) disagrees"])
        press(lee, "Next unreviewed", "link")
        expect(lee.locator("#conversation")).to_contain_text(drawn[2])


@pytest.mark.slow
def test_the_lasting_failure_of_a_long_run_is_one_click_away_on_a_phone(database):
    calls = [ToolCall(name="find", args={"page": number}, failed=number == 4) for number in range(200)]
    calls[149] = ToolCall(name="refund", args={}, failed=True, error="No funds")
    made = asked(1, tool_calls=calls)
    with (
        serving(database, [made]) as url,
        run_browser() as browser,
        open_page(browser, url, viewport=PHONE) as page,
    ):
        page.goto(f"/runs/{made.run.id}")
        page.get_by_role("link", name="2 failed, 1 recovered").click()
        expect(page.get_by_text("No funds")).to_be_in_viewport()
        assert len(json.loads(page.get_by_label("The run’s own calls").input_value())) == 200


def test_batches_give_each_run_once_and_a_sample_keeps_its_runs(database):
    client = client_of(database, *map(asked, range(1, 131)))
    first = client.get("/review?agent=helper")
    store(database, record(500, verdict(False), at=time.time() + 1, input="Question 500"))
    second = client.get(html.unescape(re.search(r'rel="next" href="\.(.*?)"', first.text)[1]))
    assert questions(first) + questions(second) == list(range(130, 0, -1))

    sample = client.get("/review?sample=40")
    assert len(set(questions(sample))) == 40
    assert (
        questions(client.get(sample.url)) == questions(sample) != questions(client.get("/review?sample=40"))
    )
    assert "No run matches" in client.get("/review?agent=nobody&sample=5").text
    assert client.get("/review?queue=1.x").status_code == 422


def test_a_proxy_names_the_reviewer_only_where_that_is_configured(database):
    made = asked(1)
    page, api = f"/runs/{made.run.id}", f"/api/v1/runs/{made.run.id}/review"
    signed_in = {"X-User": "민수".encode()}
    opinion = {"scorer": "check", "agrees": False, "reviewer": "typed"}
    client_of(database, made).post(api, json=opinion, headers=signed_in)
    client = client_of(database, reviewer_header="X-User")
    form = {"action": "agree:check", "reviewer": "other", "shown:reviewer": ""}
    assert "Save name" not in client.post(page, data=form, headers=signed_in).text
    client.post(api, json=opinion, headers=signed_in)
    found = client.get("/api/v1/disagreements?scorer=check").json()["disagreements"]
    assert [each["reviewer"] for each in found] == ["민수", "typed"]
    left = client.delete(api, params={"scorer": "check"}, headers=signed_in).json()["scores"]
    assert [each["reviewer"] for each in left] == ["typed"]


@pytest.mark.parametrize(("size", "has_arguments"), [(300, True), (3000, False)])
def test_a_long_run_links_to_the_lasting_failure_and_its_calls_can_be_copied(database, size, has_arguments):
    calls = [ToolCall(name="find", args={"q": "가" * size}, failed=number == 4) for number in range(200)]
    calls[149] = ToolCall(name="refund", args={}, failed=True)
    made = asked(1, tool_calls=calls)
    text = client_of(database, made).get(f"/runs/{made.run.id}").text
    assert '<a href="#call-150">2 failed, 1 recovered</a>' in text
    copied = html.unescape(re.search(r"readonly.*?>(.*?)</textarea>", text, re.DOTALL)[1])
    assert (len(json.loads(copied)), '"args"' in copied) == (200, has_arguments)
    Reviews(database).correct(made.run.id, None, copied)


def test_a_run_shows_its_cost_its_conversation_and_whether_it_is_provisional(database):
    made, other = asked(1, session_id="chat-17", cost_usd=0.0042), asked(2)
    client = client_of(database, made, other)
    kept = Kept(made.run.id, 0, [], bytes(8), 0)
    OpenTraces(database).add([Part(1, made.closing.trace_id, NOW, kept, "shop", None, None, NOW, b"")], {})
    for each, is_shown in ((made, True), (other, False)):
        text = client.get(f"/runs/{each.run.id}").text
        assert [words in text for words in ("$0.0042", ">chat-17<", "is provisional")] == [is_shown] * 3


def test_an_export_says_when_it_is_a_sample(database):
    client = client_of(database, *map(asked, range(1, 9)))
    part, whole = (client.get("/api/v1/export", params={"per_kind": most}).json() for most in (5, 8))
    assert "This is a sample, which passes over at least 3 runs." in part["description"]
    assert "sample" not in whole["description"]


@pytest.mark.slow
def test_an_export_keeps_a_korean_name_and_says_why_it_is_empty(database):
    runs = [asked(1), record(2, verdict(False), at=NOW)]
    with serving(database, runs) as url, run_browser() as browser, browser.new_page(base_url=url) as page:
        for each, name in zip(runs, ("환불 사례", "empty"), strict=True):
            Reviews(database).add_to_dataset(each.run.id, name)
        page.goto("/datasets/환불 사례")
        with page.expect_download() as download:
            page.get_by_role("link", name="Export ADK eval set").click()
        assert download.value.suggested_filename == "dataset_환불_사례.evalset.json"
        page.goto("/datasets/empty")
        press(page, "Export MLflow rows", "link")
        expect(page.locator("main")).to_contain_text("1 whose input was not captured")
