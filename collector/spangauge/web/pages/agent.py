"""The page of one agent."""

from fastapi import APIRouter, HTTPException, Request, Response

from spangauge.base.clock import service_time
from spangauge.base.metrics.labels import OVERFLOW, AgentKey
from spangauge.base.text import clean
from spangauge.monitor.baselines import learned_detectors
from spangauge.store import Database
from spangauge.store.runs import Summaries, agent_keys, glances, hour_totals
from spangauge.web.pages.agent_activity import activity, releases, traffic
from spangauge.web.pages.agent_scores import score_trends
from spangauge.web.pages.coverage import accounts
from spangauge.web.pages.events import by_event
from spangauge.web.pages.health import fleet_health
from spangauge.web.pages.periods import Period, run_scope, start_of
from spangauge.web.pages.rendering import render
from spangauge.web.pages.site import Site


def agent_pages(database: Database, site: Site) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    summaries = Summaries(database)

    @router.get("/agent")
    def one(
        request: Request, agent: str, service_name: str = "", environment: str = "", period: Period = "24h"
    ) -> Response:
        key, now = AgentKey.of(*map(clean, (service_name, environment, agent))), service_time()
        since, detectors = start_of(period, now), learned_detectors(database, key)
        known = fleet_health(database, glances(database, since, now, key), [key] if detectors else [], now)
        if (health := next((each for each in known if each.glance.key == key), None)) is None:
            missing = f"No run of {agent!r} is stored for that service and environment"
            if agent_keys(database, OVERFLOW):
                missing += f", or it is among the quiet agents whose totals are added up under {OVERFLOW}"
            raise HTTPException(404, f"{missing}.")
        glance, hours = health.glance, hour_totals(database, key)
        trends = score_trends(summaries, health, since, detectors)
        return render(
            request,
            "agent.html",
            section="",
            health=health,
            period=period,
            since=since,
            scope=run_scope(key, since, agent_keys(database, key.agent)),
            events=by_event(health.incidents),
            trends=trends,
            traffic=traffic(hours, since, now),
            releases=releases(database, key, hours, since),
            activity=activity(database, key, since),
            accounts=accounts(glance, summaries.coverage(key, since), site),
        )

    return router
