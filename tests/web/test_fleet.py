import itertools
import re
import time
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from spangauge.base.metrics.labels import OTHER_AGENTS
from spangauge.config import Settings
from spangauge.monitor import Monitor
from spangauge.store.runs import RunWriter, glances
from spangauge.web.pages.health import fleet_health
from spangauge_scorers import ToolCall
from tests.support.browser import PHONE, open_page, run_browser, scrolls_sideways
from tests.support.fleet import HINT, STATES, store_fleet
from tests.support.records import record, verdict
from tests.web.serving import go_to, press, serving
from tests.web.test_overview_and_incidents import AGENT_PAGE, Parsed, client

NOW = 1000 * 3600 + 1800


@pytest.mark.parametrize(
    ("runs", "state"),
    [
        ([(60, False)] * 2, "healthy"),  # too few to tell
        ([(60, False)] * 3, "failing"),
        ([(60, n % 4 > 0) for n in range(20)], "healthy"),
        ([(60, n % 3 > 0) for n in range(90)], "failing"),
        ([(7200, False)] * 200 + [(60, True)] * 50, "healthy"),  # it has been fixed
        ([(7200, True)] * 200 + [(60, False)] * 50, "failing"),
        ([(hours * 3600, True) for hours in range(3, 24, 3)], "healthy"),  # it always pauses this long
        ([(2400 + n * 10, True) for n in range(100)], "silent"),
        ([(30 * 3600, False)] * 5, "silent"),
    ],
)
def test_a_state_follows_the_latest_runs(database, runs, state):
    RunWriter(database).commit(
        [record(n, verdict(ok), at=NOW - age, complete=True) for n, (age, ok) in enumerate(runs)]
    )
    [agent] = glances(database, 0, NOW)
    assert [each.state for each in fleet_health(database, [agent], [agent.key], NOW)] == [state]


@pytest.mark.parametrize(("age", "pause"), [(2400, "40 min"), (30 * 3600, "30 h")])
def test_the_pool_of_agents_past_the_cap_is_never_silent(database, age, pause):
    RunWriter(database).commit([record(n, verdict(True), at=NOW - age, complete=True) for n in range(100)])
    [pool] = glances(database, 0, NOW)
    pool.key = OTHER_AGENTS
    [health] = fleet_health(database, [pool], [], NOW)
    assert health.state == "not watched"
    assert health.reason.endswith(f"No run was added for {pause}")


def test_a_count_agrees_with_the_list_that_it_links_to(database):
    now, places = time.time(), ("prod", None)
    RunWriter(database).commit(
        [
            record(
                n,
                verdict(n > 3),
                duration_s=1.0,
                cost_usd=0.01,
                at=now - n * 170,
                environment=places[n % 2],
                version="1",
                error="Bad" if n % 3 else None,
                complete=True,
            )
            for n in range(60)
        ]
    )
    pages = client(database)
    for path in ("/?period=1h", "/agent?agent=helper&service_name=shop&period=1h"):
        counts = re.findall(r'href="(\./runs\?[^"]+)">(\d+)<', pages.get(path).text)
        assert len(counts) == 4
        for link, count in counts:
            query = urlsplit(link.replace("&amp;", "&")).query
            assert len(pages.get(f"/api/v1/runs?{query}").json()["runs"]) == int(count), link
    for link in Parsed(pages.get(path)).links:
        assert pages.get(link.lstrip(".")).status_code == 200, link


@pytest.mark.parametrize(
    ("content", "settings", "stands_out"),
    [
        (True, {}, False),  # most agents have no references, and many frameworks declare no tools
        (False, {}, True),
        (True, {"references": [{"file": "golden.json"}]}, True),
        (True, {"references": [{"file": "golden.json", "agent": "other"}]}, False),
    ],
)
def test_unscored_runs_stand_out_only_where_something_was_asked_for(database, content, settings, stands_out):
    call = ToolCall(name="find", args={} if content else None, failed=False, result_captured=content)
    said = {"input": "Hi", "output": "Hello."} if content else {}
    made = record(1, at=time.time(), complete=True, tool_calls=[call], **said)
    scores = [each.build()(run=made.run) for each in Settings().scorers]
    RunWriter(database).commit([made._replace(feedback=scores)])
    text = client(database, ["defaults"], **settings).get(AGENT_PAGE).text
    assert "The tool declarations were not captured" in text
    assert ("Why is this not being scored?" in text) == stands_out


def test_an_agent_with_no_runs_has_no_page(database):
    assert "No run of 'nobody'" in Parsed(client(database).get("/agent?agent=nobody")).text


@pytest.mark.slow
def test_from_the_fleet_to_an_agent(database):
    store_fleet(database, ["faq", "search"])
    with run_browser() as browser, serving(database, []) as url, open_page(browser, url) as page:
        names, states = page.locator(".fleet th a"), page.locator(".fleet .badge")
        page.goto("/")
        expect(states).to_have_text([*STATES.values(), "healthy", "healthy"])
        assert STATES.items() <= set(zip(names.all_inner_texts(), states.all_inner_texts(), strict=True))

        press(page, "refunds", "link")
        expect(page.locator(".tiles .badge")).to_have_text(["failing"])
        page.go_back()

        page.get_by_label("Team", exact=True).select_option("payments")
        page.get_by_label("Environment").select_option("prod")
        press(page, "Filter")
        expect(names).to_have_text(["booking", "triage", "search"])
        press(page, "1 not scored", "link")
        expect(names).to_have_text(["triage"])

        page.goto("/")
        page.get_by_label("Search agents").fill("환불")
        press(page, "Filter")
        press(page, "환불_상담", "link")
        expect(page.locator("main")).to_contain_text(HINT)
        expect(page.get_by_text("Why is this not being scored?")).to_be_visible()

        page.set_viewport_size(PHONE)
        page.goto("/")
        expect(states.first).to_be_in_viewport()
        assert not scrolls_sideways(page)
        press(page, "booking", "link")
        assert not scrolls_sideways(page)
        expect(page.locator(".band:visible")).to_have_count(2)
        page.get_by_text("1 scorer stayed at 1.00").click()
        expect(page.locator(".band:visible")).to_have_count(3)
        expect(page.get_by_role("region", name="Releases").locator("tbody th")).to_have_text(
            ["1.5.0", "1.4.2"]
        )
        expect(page.get_by_role("region", name="Tools")).to_contain_text("look_up")
        expect(page.locator("main")).to_contain_text("$0.00")
        expect(page.get_by_text("Why is this not being scored?")).to_have_count(0)

        assert page.locator("header").bounding_box()["height"] < 60
        go_to(page, "Versions")
        expect(page.locator(".notice").first).to_be_in_viewport()


def test_an_agent_past_the_cap_is_not_watched(database):
    now, numbers = time.time(), itertools.count(1)

    def states(monitor, **runs):
        for agent, count in runs.items():
            fields = {"at": now - 9, "agent": agent, "complete": True}
            RunWriter(database).commit([record(next(numbers), verdict(True), **fields) for _ in range(count)])
            monitor.step()
        monitor.save()
        found = fleet_health(database, glances(database, 0, now), [], now)
        return {each.glance.key.agent for each in found if each.state == "not watched"}

    monitor = Monitor(database, 900, 2, lambda: now)
    assert states(monitor, helper=1, busy=9) == set()
    assert states(monitor, busier=30) == {"helper"}
    assert states(monitor, late=1) == {"helper", "late"}
    for page in ("/?q=helper", AGENT_PAGE):
        assert "past the cap on agents" in client(database).get(page).text
    assert states(monitor, late=90) == {"helper", "busy"}
    assert states(Monitor(database, 900, 1, lambda: now)) == {"helper", "busy", "busier"}
