"""The pages of runs and data sets, in Chromium, over a real store."""

import json
import time

import httpx
import pytest
from playwright.sync_api import expect

from spangauge.config import Settings
from spangauge.store.review.reviews import Reviews
from spangauge.store.runs import RunWriter
from tests.store.runs.test_replacing import completed, crashed
from tests.support.browser import PHONE, open_page, scrolls_sideways
from tests.support.records import record, verdict
from tests.support.sample_runs import MARKUP, long_run, marked_up, without_content, wrong_refund
from tests.web.serving import press, serving

NOW = time.time()


@pytest.mark.slow
def test_a_filter_is_a_link_that_lasts_through_paging_and_into_the_export(browser, database):
    runs = [record(n, verdict(n % 2 == 0), at=NOW - 60, input=f"Question {n}") for n in range(10, 120)]
    with serving(database, [*runs, wrong_refund(1, NOW - 9000)]) as url, open_page(browser, url) as page:
        page.goto("/runs?service_name=shop")
        page.select_option("[name=scorer]", "check")
        page.select_option("[name=outcome]", "fail")
        page.fill("[name=since]", "1h")
        press(page, "Filter")
        first = page.locator(".gist a").all_inner_texts()
        press(page, "Older", "link")
        second = page.locator(".gist a").all_inner_texts()
        assert sorted(first + second) == sorted(f"Question {n}" for n in range(11, 120, 2))
        assert "service_name=shop" in page.url

        page.goto("/runs?tool=search_policy&agent=support&version=2")
        page.fill("[name=text]", "파손된")
        page.keyboard.press("Enter")
        page.wait_for_url("**text=*")
        expect(page.locator(".run-row")).to_have_count(1)
        with page.expect_download() as download:
            page.get_by_role("link", name="Export ADK eval set").click()
        assert len(json.loads(download.value.path().read_bytes())["eval_cases"]) == 1


@pytest.mark.slow
def test_a_reviewer_disputes_a_score_corrects_the_calls_and_collects_the_run(browser, database):
    made, reviews = wrong_refund(1, NOW), Reviews(database)
    with serving(database, [made]) as url, open_page(browser, url) as page:
        page.goto(f"/runs/{made.run.id}")
        states = page.locator(".diff .state")
        assert states.all_inner_texts() == ["as expected", "missing", "unexpected", "wrong arguments"]
        assert page.locator("dl.change dd").all_inner_texts() == ["39000", "49000"]

        score = page.locator("#score-tool_trajectory")
        score.get_by_text("Add a note").click()
        score.locator("textarea").fill("Wrong amount")
        page.get_by_label("Your name").fill("검토자")
        with page.expect_navigation():
            page.keyboard.press("Enter")
        assert reviews.of(made.run.id).scores == []
        press(score, "Disagree")
        assert [(each.reviewer, each.agrees) for each in reviews.of(made.run.id).scores] == [
            ("검토자", False)
        ]
        press(score, "Agree")  # the name is remembered, so this replaces the first verdict
        assert [(each.reviewer, each.agrees) for each in reviews.of(made.run.id).scores] == [("검토자", True)]
        assert reviews.of(made.run.id).scores[0].note == "Wrong amount"
        press(score, "Withdraw")
        assert reviews.of(made.run.id).scores == []

        page.get_by_text("Correct what was expected").click()
        page.fill("[name=calls]", '["find_order", "policy_agent"]')
        press(page, "Save correction")
        assert states.all_inner_texts() == ["as expected", "as expected", "unexpected"]

        page.fill("[name=dataset]", "환불 50% #1?")
        press(page, "Add")
        press(page, "환불 50% #1?", "link")
        expect(page.locator(".run-row")).to_contain_text("corrected")
        press(page, "Remove")
        expect(page.get_by_text("No data sets yet")).to_be_visible()


def test_a_bad_entry_shows_its_cause_and_keeps_what_was_typed(browser, database):
    made = wrong_refund(1, NOW)
    with serving(database, [made]) as url, browser.new_page(base_url=url) as page:
        page.goto(f"/runs/{made.run.id}")
        page.get_by_text("Correct what was expected").click()
        page.fill("[name=answer]", f"\n{MARKUP}")
        page.fill("[name=calls]", '[{"name": "refund", "arg": {}}]')
        press(page, "Save correction")
        expect(page.get_by_role("alert")).to_contain_text("unknown key 'arg'")
        expect(page.get_by_role("alert")).to_be_in_viewport()
        assert page.input_value("[name=answer]") == f"\n{MARKUP}"
        assert page.input_value("[name=calls]") == '[{"name": "refund", "arg": {}}]'
        assert Reviews(database).of(made.run.id).correction is None

        page.fill("[name=dataset]", "a/b")
        press(page, "Add")
        expect(page.get_by_role("alert")).to_contain_text("no slash")
        assert page.input_value("[name=dataset]") == "a/b"

        assert page.goto("/runs?since=yesterday&agent=gone").status == 422
        expect(page.get_by_role("alert")).to_contain_text("24h")
        assert (page.input_value("[name=since]"), page.input_value("[name=agent]")) == ("yesterday", "gone")


@pytest.mark.slow
def test_markup_in_any_field_stays_text_and_fits_a_phone(browser, database):
    made, reviews = marked_up(1, NOW), Reviews(database)
    settings = Settings(trace_url="https://traces.example/{service_name}/{trace_id}")
    name = "a" + MARKUP.replace("/", "")
    records = [made, marked_up(2, NOW)]
    with serving(database, records, settings) as url, open_page(browser, url, viewport=PHONE) as page:
        reviews.judge_score(made.run.id, MARKUP, False, MARKUP, MARKUP)
        reviews.correct(made.run.id, MARKUP, [{"name": MARKUP, "args": {MARKUP: 2}}])
        reviews.add_to_dataset(made.run.id, name)
        filtered = httpx.QueryParams(dict.fromkeys(["text", "agent", "tool", "session_id"], MARKUP))
        for path in (f"/runs?{filtered}", f"/runs/{made.run.id}", "/datasets", None):
            page.goto(path) if path else press(page, name, "link")
            assert page.locator("script, .injected").count() == 0
            assert (name if path == "/datasets" else MARKUP) in page.inner_text("main")
            assert not scrolls_sideways(page), path


@pytest.mark.slow
def test_a_long_run_is_folded_down_to_what_differs(browser, database):
    made = long_run(1, NOW)
    with serving(database, [made]) as url, open_page(browser, url, viewport=PHONE) as page:
        assert len(page.goto(f"/runs/{made.run.id}").body()) < 700_000
        assert page.locator(".timeline rect").count() == 200
        assert page.locator(".diff .state:visible").all_inner_texts() == ["unexpected"]
        page.locator("#call-1 > summary").press("Enter")
        expect(page.get_by_text("The first 20,000 of 500,000 characters")).to_be_visible()
        assert not scrolls_sideways(page)


def page_text(database, made, settings=None):
    with serving(database, [made], settings) as url:
        return httpx.get(f"{url}/runs/{made.run.id}", trust_env=False).raise_for_status().text


def test_a_run_without_content_says_so_and_how_to_turn_it_on(database):
    made = without_content(1, NOW)
    text = page_text(database, made)
    assert text.count('class="unknown">not captured') == 3  # the input, the arguments and the result
    assert made.run.content_hint in text
    assert "TimeoutError: The model did not answer in 30 s." in text


@pytest.mark.parametrize("is_rescored", [True, False])
def test_the_diff_follows_the_configured_scorer_and_admits_when_the_score_did_not(database, is_rescored):
    scorers = [{"type": "tool_trajectory", "match_type": "IN_ORDER", "ignore_args": ["amount"]}]
    settings = Settings.model_validate({"scorers": scorers})
    made = wrong_refund(1, NOW)
    del made.run.expectations["expected_tool_calls"][1]
    if is_rescored:
        made = made._replace(feedback=[settings.scorers[0].build()(run=made.run)])
    text = page_text(database, made, settings)
    assert ">match<" in text
    assert ("was made with other settings" in text) is not is_rescored


@pytest.mark.parametrize("path", ["/runs/none", "/datasets/none"])
def test_what_does_not_exist_is_a_404_that_says_so(database, path):
    with serving(database, []) as url:
        response = httpx.get(url + path, trust_env=False)
    assert (response.status_code, "There is no " in response.text) == (404, True)


def test_a_tripped_guardrail_is_named_on_the_run_and_marked_in_the_list(database):
    made = record(1, verdict(True), at=NOW - 60, output=None, guardrail="<on_topic>")
    with serving(database, [made]) as url:
        assert (
            "The guardrail &lt;on_topic&gt; stopped the run." in httpx.get(f"{url}/runs/{made.run.id}").text
        )
        assert "guardrail tripped" in httpx.get(f"{url}/runs").text


def test_a_link_to_a_run_that_was_merged_leads_to_its_parent(database):
    inner = crashed(root=2)
    parent = completed(inner)
    RunWriter(database).commit([inner])
    with serving(database, [parent]) as url:
        assert httpx.get(f"{url}/api/v1/runs/{inner.run.id}").json()["id"] == parent.run.id
        page = httpx.get(f"{url}/runs/{inner.run.id}", follow_redirects=True)
        assert (page.status_code, page.url.path) == (200, f"/runs/{parent.run.id}")
