"""The page of one run, and its review form."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from spangauge.base.metrics.labels import AgentKey
from spangauge.config.trace_url import trace_link
from spangauge.scoring.privacy import Redactor
from spangauge.store import Database
from spangauge.store.conversations import ConversationReader
from spangauge.store.review import Queues, Reviews, UnknownRunError
from spangauge.store.runs import OpenTraces, RunReader
from spangauge.web.pages.expected import calls_to_copy, expected_of
from spangauge.web.pages.identity import Identity
from spangauge.web.pages.queue import Queue, queue_query
from spangauge.web.pages.rendering import redirect, render
from spangauge.web.pages.review_form import ReviewForm
from spangauge.web.pages.site import Site
from spangauge.web.pages.timeline import timeline
from spangauge_scorers import ToolTrajectory

OUTCOME_ORDER = ("fail", "error", "pass", "skipped")
TURNS_EACH_WAY = 3


async def _sent_form(request: Request) -> ReviewForm:
    async with request.form() as sent:
        return ReviewForm.of({name: text for name, text in sent.items() if isinstance(text, str)})


def run_router(database: Database, site: Site, redactor: Redactor) -> APIRouter:
    router = APIRouter(prefix="/runs/{run_id}", include_in_schema=False)
    reader, reviews = RunReader(database), Reviews(database, redact=redactor.value)
    conversations = ConversationReader(database)
    queues, open_traces = Queues(database), OpenTraces(database)

    def page(request: Request, run_id: str, identity: Identity, form: ReviewForm) -> Response:
        unsaved = list(filter(None, form.drafts.values()))
        if (stored := reader.follow(run_id)) is None:
            return render(
                request, "error.html", 404, title="Not found", message=UnknownRunError(), unsaved=unsaved
            )
        sections = {f"score-{each.scorer}" for each in stored.scores}
        if form.refusal and form.section.startswith("score-") and form.section not in sections:
            return render(
                request, "error.html", 422, title="Not saved", message=form.refusal, unsaved=unsaved
            )
        run, review = stored.run, reviews.of(stored.run.id)
        trajectory_scorers = [scorer for _, scorer in site.scorers() if isinstance(scorer, ToolTrajectory)]
        turns = reader.conversation(run)
        place = next((at for at, turn in enumerate(turns) if turn.run.id == run.id), 0)
        return render(
            request,
            "run.html",
            409 if form.is_stale else 422 if form.refusal else 200,
            stored=stored,
            run=run,
            scores=sorted(stored.scores, key=lambda score: OUTCOME_ORDER.index(score.outcome)),
            timeline=timeline(run),
            expected=expected_of(stored, review.correction, trajectory_scorers),
            actual_calls=calls_to_copy(run.tool_calls),
            is_provisional=open_traces.is_provisional(run),
            queue=Queue.of(request, queues),
            is_named_by_proxy=identity.signed_in is not None,
            conversation=conversations.get(run.id),
            turns=turns,
            nearby=turns[max(place - TURNS_EACH_WAY, 0) : place + TURNS_EACH_WAY + 1],
            agent_key=AgentKey.of(run.service_name, run.environment, run.agent),
            trace_link=trace_link(site.settings.trace_url, run),
            review=review,
            reviewer=identity.reviewer,
            datasets=reviews.datasets(),
            form=form,
            stores_content=site.settings.privacy.store_content,
        )

    @router.get("")
    def show(request: Request, run_id: str) -> Response:
        if not reader.seqs_of([run_id]) and (heir := reader.follow(run_id)):
            return redirect(request, "runs", heir.run.id, **queue_query(request))
        identity = Identity.of(request, site.settings.reviewer_header)
        return identity.remembered(page(request, run_id, identity, ReviewForm()))

    @router.post("")
    def save(request: Request, run_id: str, form: Annotated[ReviewForm, Depends(_sent_form)]) -> Response:
        identity = Identity.of(request, site.settings.reviewer_header)
        form.save(reviews, run_id, identity)
        if form.refusal or form.drafts or form.to_confirm:  # a redirect would lose them
            return identity.remembered(page(request, run_id, identity, form))
        return identity.remembered(
            redirect(request, "runs", run_id, fragment=form.section, **queue_query(request))
        )

    return router
