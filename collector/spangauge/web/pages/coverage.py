"""Answers "why is this not being scored?" for one agent, with what to do about it."""

from collections.abc import Iterator
from typing import NamedTuple

from spangauge.config import ScorerSettings
from spangauge.config.catalogue import default_types
from spangauge.store.runs import Coverage, Glance
from spangauge.web.pages.site import Site

ADVICE = {
    "no_reference": "Add cases under `references`, or set `spangauge.expected_tool_calls` or "
    "`spangauge.expected_response` on a span.",
    "ambiguous_reference": "Remove the cases that disagree, or name one with `spangauge.case_id`.",
    "bad_reference": "Correct the expected calls of these runs.",
    "not_captured": "Turn on content capture in the agent's instrumentation. If it is on, the framework "
    "does not export this part.",
    "not_applicable": "Nothing to do: these runs hold nothing for this scorer to check.",
    "incomplete": "Check that every span is exported, and that the agent flushes before it exits.",
    "limit": "These runs met a limit or an outage of spangauge's own. Each run's page says which.",
    "exception": "The scorer raised. Reproduce it with `spangauge evaluate`.",
    "invalid_result": "Return a verdict, a number or a Feedback from the scorer.",
    "stuck": "Earlier calls of the scorer hang. Fix it and restart.",
    "timeout": "Raise the judge's `timeout`, or make the scorer or its pattern faster.",
    "rate_limited": "Lower `sample` or the judge's `concurrency`, or raise the provider's quota.",
    "outage": "Check that the judge's server is up and can be reached from here.",
    "budget": "Raise `budget`, or lower `sample`.",
    "credentials": "Put a valid key in the variable that `judge.api_key_env` names.",
    "quota": "Raise the quota or add credit at the judge's provider, then run `spangauge backfill`.",
    "too_long": "Give the judge's model a larger context, or use another model.",
    "rejected": "Check `judge.model` and `judge.base_url`.",
    "refusal": "The judge declined to answer. Try another model.",
    "blocked": "The provider's safety filter stopped the judge. Read these runs yourself.",
    "truncated": "Raise the judge's `max_output_tokens`.",
    "unreadable": "Use a judge model that can answer in JSON.",
    "not_sampled": "Raise `sample` to score more, or run `spangauge backfill`.",
    "thinned": "The sample was thinned to stay within the limits. Raise `budget`, or lower `sample`.",
    "queue_full": "Runs came faster than they were scored. Lower `sample`, or raise `concurrency`.",
    "expired": "These waited too long. Check that the scorer works, then run `spangauge backfill`.",
    "per_conversation": "A conversation is scored on its last run, once it is silent. Those from before the "
    "scorer was configured need `spangauge backfill`.",
    "waiting": "These are queued, and will be scored in turn.",
}

FAULTS = {"ambiguous_reference", "bad_reference", "not_captured", "incomplete", "credentials", "quota"}
FAULTS |= {"budget", "queue_full", "expired"}
"""Besides errors, the reasons that someone should remove. The others are chosen, or harmless."""
NOTABLE_SHARE = 0.05
"""A fault that costs a scorer less than this share of its runs is listed, but does not stand out."""


class Gap(NamedTuple):
    runs: int
    reason: str
    advice: str
    outcome: str | None = None
    """Set if the runs have a stored result, by which they can be listed."""
    example: str | None = None
    is_expected: bool = False
    """A default check that does not suit an agent is no fault."""

    @property
    def needs_action(self) -> bool:
        return not self.is_expected and (self.outcome == "error" or self.reason in FAULTS)


class ScorerCoverage(NamedTuple):
    scorer: str
    scored: int
    skipped: int
    errors: int
    gaps: list[Gap]
    needs_action: bool


def accounts(agent: Glance, coverage: list[Coverage], site: Site) -> list[ScorerCoverage]:
    """For each scorer that is configured or has results. Those that need action lead."""
    configured = {scorer.name: entry for entry, scorer in site.scorers()}
    whole = {scorer.name for _, scorer in site.scorers() if scorer.scope == "conversation"}
    found = {name: Coverage(name) for name in configured} | {each.scorer: each for each in coverage}
    has_references = any(each.agent in (None, agent.key.agent) for each in site.settings.references)
    # Without content, most scorers skip. One alone lacks a part that some frameworks never export.
    lacks_content = sum(any(why.reason == "not_captured" for why in each.reasons) for each in coverage) > 1
    listed = []
    for name, each in found.items():
        entry, scored = configured.get(name), each.outcomes["pass"] + each.outcomes["fail"]
        gaps = sorted(_gaps(agent.runs, each, entry, name in whole), key=lambda gap: -gap.runs)
        is_unasked = entry is not None and entry.type in default_types() and not entry.arguments
        if is_unasked and not scored and not lacks_content:
            gaps = [gap._replace(is_expected=gap.reason == "not_captured") for gap in gaps]
        lost = sum(gap.runs for gap in gaps if gap.needs_action)
        is_idle = entry is not None and not scored and any(gap.reason == "no_reference" for gap in gaps)
        needs_action = (is_idle and (has_references or not is_unasked)) or lost > NOTABLE_SHARE * (
            scored + lost
        )
        listed.append(
            ScorerCoverage(name, scored, each.outcomes["skipped"], each.outcomes["error"], gaps, needs_action)
        )
    return sorted(listed, key=lambda account: (not account.needs_action, account.scored))


def _gaps(
    agent_runs: int, coverage: Coverage, entry: ScorerSettings | None, reads_conversations: bool
) -> Iterator[Gap]:
    for outcome, reason, runs, example in coverage.reasons:
        yield Gap(runs, reason, ADVICE.get(reason, ""), outcome, example)
    unseen = {**coverage.omitted, "waiting": coverage.waiting}
    yield from (Gap(runs, reason, ADVICE.get(reason, "")) for reason, runs in unseen.items() if runs)
    rest = agent_runs - coverage.outcomes.total() - sum(unseen.values())
    if reads_conversations and rest > 0:
        yield Gap(rest, "per_conversation", ADVICE["per_conversation"])
    elif entry and rest > 0:
        yield Gap(rest, "never_ran" if rest == agent_runs else "not_selected", _why_not_selected(entry))


def _why_not_selected(entry: ScorerSettings) -> str:
    """The likely reasons, from the scorer's settings. The store keeps nothing on runs it passed over."""
    causes = []
    if conditions := [f"`{key}: {', '.join(globs)}`" for key, globs in entry.when.conditions()]:
        causes.append(f"Its `when` takes only runs with {' and '.join(conditions)}.")
    if entry.sample < 1:
        causes.append(f"Its `sample` takes {entry.sample * 100:g}% of runs.")
    if ":" in entry.type:
        causes.append("If it names its own results, they are listed under those names.")
    causes.append("Runs from before it was configured need `spangauge backfill`.")
    return " ".join(causes)
