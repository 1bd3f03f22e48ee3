"""The list of incidents, and the page that an alert links to."""

import math
from typing import Annotated, Literal

from fastapi import APIRouter, Form, HTTPException, Request, Response

from spangauge.detection.incidents.incident import Incident
from spangauge.detection.incidents.inquiry import REVIEW, Inquiry
from spangauge.detection.incidents.slices import slices_of
from spangauge.monitor.causes.failures import FailureGroup, failure_groups, is_failure_of, similar_healthy_run
from spangauge.store import Database
from spangauge.store.incidents import IncidentStore, StoredIncident
from spangauge.store.inquiries import InquiryStore
from spangauge.store.runs import NO_KIND, RunReader, StoredRun, agent_keys
from spangauge.web.incidents_api import accept, existing
from spangauge.web.inquiries_api import save_review
from spangauge.web.pages.events import by_event
from spangauge.web.pages.incident_chart import incident_chart, runs_per_point
from spangauge.web.pages.instruction_changes import Piece, instruction_changes
from spangauge.web.pages.periods import run_scope
from spangauge.web.pages.rendering import PAGE_SIZE, redirect, render
from spangauge.web.responses import parse_cursor

SEARCHED_FOR_EVENT = 200


def incident_pages(database: Database) -> APIRouter:
    router = APIRouter(prefix="/incidents", include_in_schema=False)
    incidents, reader = IncidentStore(database), RunReader(database)
    inquiries = InquiryStore(database)

    @router.get("")
    def listing(
        request: Request, state: Literal["", "open", "resolved"] = "", agent: str = "", cursor: str = ""
    ) -> Response:
        found = incidents.find(state=state, agent=agent, limit=PAGE_SIZE + 1, before_seq=parse_cursor(cursor))
        older = found[PAGE_SIZE - 1].seq if len(found) > PAGE_SIZE else None
        events = sorted(by_event(found[:PAGE_SIZE]), key=lambda event: event[0].incident.state != "open")
        return render(request, "incidents.html", events=events, state=state, agent=agent, older=older)

    @router.get("/{incident_id}")
    def one(request: Request, incident_id: str, run: str = "") -> Response:
        stored = existing(incidents, incident_id)
        incident = stored.incident
        inquiry = inquiries.of_incidents([incident]).get(incident.id)
        if inquiry and incident.kind != "drift" and _lacks_reviews(inquiry):
            inquiry = None  # a score that fell needs no reviews to show that it is worse
        groups = failure_groups(database, incident, within=stored.slice)
        example = _asked_example(reader, stored, run) or _example(reader, stored, groups)
        healthy = similar_healthy_run(database, stored, example) if example else None
        return render(
            request,
            "incident.html",
            stored=stored,
            incident=incident,
            inquiry=inquiry,
            sample=_next_sample(inquiries, reader, inquiry),
            scope=run_scope(incident.agent_key, 0, agent_keys(database, incident.agent)),
            no_kind=NO_KIND,
            chart=incident_chart(database, incident),
            runs_per_point=runs_per_point(incident),
            others=_same_event(incidents, stored),
            groups=groups,
            example=example,
            healthy=healthy,
            reworded=_reworded(healthy, example),
        )

    @router.post("/{incident_id}/accept")
    def accept_level(request: Request, incident_id: str) -> Response:
        accept(incidents, incident_id)
        return redirect(request, "incidents", incident_id)

    @router.post("/{incident_id}/samples/{run_id}")
    def review(request: Request, incident_id: str, run_id: str, good: Annotated[bool, Form()]) -> Response:
        incident = existing(incidents, incident_id).incident
        if (inquiry := inquiries.of_incidents([incident]).get(incident.id)) is None:
            raise HTTPException(404, "This incident offers no samples.")
        save_review(inquiries, inquiry.id, run_id, good)
        return redirect(request, "incidents", incident_id, fragment="verdict")

    return router


def _lacks_reviews(inquiry: Inquiry) -> bool:
    return inquiry.verdict == "not enough evidence" and all(e.scorer == REVIEW for e in inquiry.findings)


def _next_sample(inquiries: InquiryStore, reader: RunReader, inquiry: Inquiry | None) -> StoredRun | None:
    offered = inquiries.offered(inquiry.id) if inquiry and inquiry.asks_for_reviews else []
    return next(filter(None, (reader.get(each.run_id) for each in offered if each.good is None)), None)


def _reworded(before: StoredRun | None, after: StoredRun | None) -> dict[str, list[Piece]]:
    """How the instructions changed between two runs, under the hash of the later ones."""
    if not (before and after and before.run.instructions and after.run.instructions):
        return {}
    changes = instruction_changes(before.run.instructions, after.run.instructions)
    return {slices_of(after.run)["instruction_hash"]: changes} if changes else {}


def _asked_example(reader: RunReader, stored: StoredIncident, run_id: str) -> StoredRun | None:
    """None for a run that does not show this incident."""
    if not run_id or (asked := reader.follow(run_id)) is None:
        return None
    is_named = stored.explanation and asked.run.id in stored.explanation.examples
    return asked if is_named or is_failure_of(stored.incident, asked) else None


def _example(reader: RunReader, stored: StoredIncident, groups: list[FailureGroup]) -> StoredRun | None:
    """One of the scorer's commonest failures. Drift, or a score that fell but still passes, has none."""
    if groups and groups[0].scorer == stored.incident.scorer and groups[0].examples:
        return reader.whole(groups[0].examples[0])
    run_ids = stored.explanation.examples if stored.explanation else []
    return next(filter(None, map(reader.get, run_ids)), None)


def _same_event(incidents: IncidentStore, stored: StoredIncident) -> list[StoredIncident]:
    incident = stored.incident
    nearby = incidents.find(
        agent=incident.agent, limit=SEARCHED_FOR_EVENT, before_seq=stored.seq + SEARCHED_FOR_EVENT // 2
    )
    others = (each for each in nearby if each.seq != stored.seq and _coincide(each.incident, incident))
    return next(iter(by_event(others)), [])


def _coincide(one: Incident, other: Incident) -> bool:
    """An event can outlast a recovery, and so hold the incidents of a relapse too."""
    first_end = min(each.resolved_at or math.inf for each in (one, other))
    return one.event == other.event and max(one.opened_at, other.opened_at) <= first_end
