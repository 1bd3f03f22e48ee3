"""The rules for closing a run."""

import logging
import math
from operator import attrgetter

from msgspec.structs import replace

from spangauge.traces.assemble.bystanders import lacks_a_parent
from spangauge.traces.assemble.callers import Callers
from spangauge.traces.assemble.closing import Closing
from spangauge.traces.assemble.crashes import Crash, Crashes, final_crashes
from spangauge.traces.assemble.doubts import may_lack_a_batch, may_lack_its_start
from spangauge.traces.assemble.early_turns import EarlyTurns
from spangauge.traces.assemble.forest import Forest, Tree, forest_of
from spangauge.traces.assemble.held import Held
from spangauge.traces.assemble.inner_agents import InnerAgents
from spangauge.traces.assemble.left_behind import heard_at, left_behind
from spangauge.traces.assemble.look_alikes import is_gateway, why_runless
from spangauge.traces.assemble.lost_requests import LostRequests
from spangauge.traces.assemble.plain_turns import (
    PlainTurns,
    Turn,
    has_its_own_span,
    is_in_background,
    may_lack_steps,
)
from spangauge.traces.assemble.rebuilding import Rebuilder
from spangauge.traces.assemble.recorder import Recorder
from spangauge.traces.assemble.stranded import stranded_in
from spangauge.traces.assemble.trace import OpenTrace
from spangauge.traces.assemble.waits import LogHabits, Waits
from spangauge.traces.dialects import Rebuilt, Role, may_cover_turns, role_of, split_invocations
from spangauge.traces.otlp.records import LogRecord, Span

log = logging.getLogger(__name__)
_RECEIVED_AT = attrgetter("received_at")
_WRAPPERS = Role.FUNCTION, Role.CHAIN


class Closer:
    def __init__(self, waits: Waits, rebuilder: Rebuilder, recorder: Recorder) -> None:
        self._waits = waits
        self._rebuilder = rebuilder
        self._recorder = recorder
        self._callers = Callers(recorder.as_stored)
        self._crashes = Crashes(rebuilder, self._callers, recorder)
        self._plain = PlainTurns(rebuilder, recorder)
        self.lost_requests = LostRequests()
        self._early = EarlyTurns(waits, self._plain, recorder, self.lost_requests)
        self._closes_early = bool(recorder.saver and rebuilder.options.reads_plain_apps)
        self._habits = LogHabits(waits)
        self._now = 0.0
        self._hurries = False

    def note_late_log(self, trace: OpenTrace, record: LogRecord) -> None:
        for closing in trace.latest_closings():
            if record.span_id in closing.span_ids():
                self._habits.learn(closing.service, closing.agent, sends_logs=True)

    def close_whole(self, spans: list[Span], rebuilt: Rebuilt, now: float) -> Closing | None:
        """For a run that came whole and has settled. None if it may have to wait, or be no run at all."""
        if rebuilt.awaits_spans or not rebuilt.shows_agent or may_cover_turns(spans[-1], spans):
            return None
        if (
            rebuilt.start_is_unproven
            and may_lack_its_start(rebuilt, spans[-1], spans[0], role_of(spans[0]))
            and not self._recorder.doubts.are_spent(rebuilt.run, now)
        ):
            return None
        outages = self._recorder.outages
        if spans[-1].start_ns <= outages.last_end_ns and outages.around_holes(spans[-1], spans):
            return None
        if rebuilt.awaits_logs or rebuilt.content_from_logs:
            if self._habits.wait_for(rebuilt):
                return None
            self._habits.note(rebuilt, now)
        if rebuilt.run.service_name not in self.lost_requests.services_with_agents:
            self.lost_requests.learn(rebuilt, is_plain=False)
        self._rebuilder.model_names.settle(rebuilt)
        return self._recorder.close_whole(rebuilt.run, spans, now)

    def review(self, trace: OpenTrace, now: float, *, hurries: bool = False, leaves: bool = False) -> float:
        """Closes what is due in a trace, and returns when to look again.

        In a hurry, a run whose root is here waits for nothing more. If the trace `leaves` memory and
        cannot be saved, the runs that are no other's sub-agent stop waiting for spans above or beside them.
        """
        self._now = self._recorder.now = now
        self._hurries = hurries
        try:
            return self._review(trace, leaves) if trace.matters else self._review_plain_spans(trace)
        except Exception:
            log.exception("Could not read trace %s, and set it aside", trace.id.hex())
            trace.fault = None
            self._recorder.result.ignored_traces["unreadable"] += 1
            self._recorder.let_go(trace)
            return math.inf

    def _review(self, trace: OpenTrace, leaves: bool) -> float:
        forest = forest_of(trace)
        ahead = forest.ahead_of_the_rest() if leaves else set()
        self._recorder.drop_late(trace, forest.late)
        due_at, inner = math.inf, InnerAgents(trace, forest.orphans, self._callers)
        stranded = () if self._hurries else stranded_in(trace, forest, self._recorder.lineage, self._now)
        for tree in forest.runs:
            if tree.top.span_id in stranded:
                forest.orphans.append(tree)
            elif not tree.is_taken:
                due_at = min(due_at, self._review_run(trace, tree, forest, inner, tree.top.span_id in ahead))
        if forest.plain and self._rebuilder.options.reads_plain_apps and due_at == math.inf:
            due_at = min(self._review_plain_app(trace, tree) for tree in forest.plain)
        if forest.orphans and trace.spans and self._closes_early:
            self._early.close_finished(trace, forest, hurries=self._hurries)
        if trace.closings and forest.orphans and not self._hurries:
            self._close_left_behind(trace, [tree for tree in forest.orphans if not tree.is_taken])
        if trace.closings and trace.logs:  # such a trace may never fall silent
            self._recorder.keep_logs(trace, self._now - self._waits.idle_timeout)
        trace.waiting = due_at < math.inf
        if trace.waiting:
            return due_at
        if not (trace.spans or trace.logs or trace.fault):
            self._recorder.let_go(trace)
            return math.inf

        orphans = [tree for tree in forest.orphans if not tree.is_taken]
        expects_more = forest.has_loose_ends or orphans or not trace.logs.keys() <= trace.spans.keys()
        # These are no run while they hold no work, but without them their late steps would be a crash.
        expects_more = expects_more or any(held.role in _WRAPPERS for held in trace.spans.values())
        wait = self._waits.idle_timeout if expects_more else self._waits.missing_wait
        if not trace.is_empty and (due_at := self._silent_for(trace, wait)) > self._now:
            return due_at
        if trace.fault:
            raise trace.fault
        return self._give_up(trace, orphans)

    def _review_plain_spans(self, trace: OpenTrace) -> float:
        """They are held in case an agent's spans follow, which would hang from them."""
        spans = [held.span for held in trace.spans.values()]
        wait = self._waits.idle_timeout if lacks_a_parent(spans) else self._waits.missing_wait
        if spans and (due_at := self._silent_for(trace, wait)) > self._now:
            return due_at
        return self._give_up(trace, [])

    def _after(self, since: float, wait: float) -> float:
        return -math.inf if self._hurries else max(since, self._recorder.listening_since) + wait

    def _silent_for(self, trace: OpenTrace, wait: float) -> float:
        return max(trace.last_received_at(), self._recorder.listening_since) + wait

    def _review_run(
        self, trace: OpenTrace, tree: Tree, forest: Forest, inner: InnerAgents, is_ahead: bool
    ) -> float:
        root, arrived_at = tree.top, tree.members[0].received_at
        if trace.unended and any(closing.lacked(root) for closing in final_crashes(trace)):
            self._recorder.drop_tree(trace, tree)
            return math.inf
        if tree.awaits and inner.include(tree):
            # An agent was already at work here, so this is its inner agent.
            forest.orphans.append(tree)
            return math.inf

        bound = self._after(arrived_at, max(self._waits.missing_wait, self._waits.settle))
        if tree.awaits and not is_ahead:
            due_at = self._after(arrived_at, self._waits.parent_wait)
        else:
            due_at = min(bound, self._after(max(map(_RECEIVED_AT, tree.members)), self._waits.settle))
        if due_at > self._now:
            return due_at
        if tree.awaits == root.parent_id != b"" and (
            closings := self._callers.around(trace, [tree], is_whole=True)
        ):
            if not all(each.parent_id for each in closings):
                self._recorder.drop_tree(trace, tree)
                return math.inf
            tree.is_taken = True
            self._recorder.keep_for_parent(trace, tree.members, [tree.awaits])
            trace.remove(tree.members)
            return math.inf

        members, awaits = tree.members, {tree.awaits}
        has_strays = not is_ahead and next(forest.strays_in(tree), None) is not None
        if has_strays and bound > self._now:
            return bound
        # Under a parent, they may belong to a second run that is going on at the same time.
        if has_strays and not root.parent_id:
            for stray in forest.strays_in(tree):
                members, stray.is_taken = members + stray.members, True
                awaits.add(stray.awaits)

        rebuilt = self._rebuilder.run_of(trace, root.span_id, root, members)
        wait = self._waits.missing_wait if rebuilt.awaits_spans else self._habits.wait_for(rebuilt)
        if not has_strays and (due_at := self._after(arrived_at, wait)) > self._now:
            return due_at
        # Otherwise its spans go with the rest of the trace.
        if rebuilt.shows_agent and not is_gateway(rebuilt.run, root, trace):
            lacks_steps = any(awaits - {tree.awaits}) or wait >= self._waits.missing_wait
            if not lacks_steps and root.start_ns <= (outages := self._recorder.outages).last_end_ns:
                holes = outages.around_holes(root, (held.span for held in members))
                lacks_steps = bool(wait or has_strays or holes)
            if members is not tree.members and self._recorder.doubts.lost_a_batch(rebuilt.run, members):
                rebuilt.run.partial = True
            tree.is_taken = True
            self._habits.note(rebuilt, self._now)
            self.lost_requests.learn(rebuilt, is_plain=False)
            if not lacks_steps and self._close_as_turns(trace, members):
                return math.inf
            if not (lacks_steps or trace.corrects(members)) and may_lack_a_batch(rebuilt, root, members):
                lacks_steps = self._recorder.doubts.allow(rebuilt.run, self._now)
            awaited = sorted(awaits) if lacks_steps or tree.awaits else None
            self._recorder.close(trace, rebuilt.run, root, members, awaited, may_lack_steps=lacks_steps)
        return math.inf

    def _close_as_turns(self, trace: OpenTrace, members: list[Held]) -> bool:
        """Each turn's first invocation stands in for its root. The span above them goes with the last."""
        if not may_cover_turns(members[0].span, (held.span for held in members)):
            return False
        if len(turns := split_invocations(self._rebuilder.comparable(trace, members))) == 1:
            return False
        for span_ids in turns:
            own = [trace.spans[span_id] for span_id in span_ids]
            root = replace(own[0].span, end_ns=max(held.span.end_ns for held in own), failed=False)
            run = self._rebuilder.run_of(trace, root.span_id, root, own).run
            self._recorder.close(trace, run, root, own + members[:1] if span_ids is turns[-1] else own)
        return True

    def _review_plain_app(self, trace: OpenTrace, tree: Tree) -> float:
        """Model calls with no agent span are runs, unless they only serve an agent's run."""
        top = tree.top
        if (
            any(held.span.span_id not in trace.spans for held in tree.members)
            or any(each.overlaps(top) and not each.is_turn for each in trace.latest_closings())
            or trace.is_under_a_run(top)
        ):
            return math.inf
        arrived_at = max(map(_RECEIVED_AT, tree.members))
        # The caller's spans, which may show that this is a proxy or a tool, come later.
        wait = self._waits.missing_wait if top.parent_id else self._waits.settle
        if (due_at := self._after(arrived_at, wait)) > self._now:
            return due_at
        turns, in_background = self._plain.of(trace, tree), is_in_background(tree)
        wait = max(self._habits.wait_for(turn.rebuilt) for turn in turns)
        if in_background:
            # Only its last reply hints that a task has ended. Each further turn makes that less likely.
            wait = self._waits.missing_wait * len(turns) if turns[-1].rebuilt.has_ended else math.inf
            wait = min(wait, self._waits.idle_timeout)
        if (due_at := self._after(arrived_at, wait)) > self._now:
            return due_at
        for rebuilt in [turn.rebuilt for turn in turns if turn.rebuilt.shows_agent]:
            self._habits.note(rebuilt, self._now)
            self.lost_requests.learn(rebuilt, is_plain=True)
        is_doubtful = not (in_background or tree.members[0].role) and may_lack_steps(trace, turns)
        may_go_on = in_background or (
            is_doubtful and self._recorder.doubts.allow(turns[-1].rebuilt.run, self._now)
        )
        self._plain.close(trace, turns, [top.span_id] if may_go_on else None)
        return math.inf

    def _give_up(self, trace: OpenTrace, orphans: list[Tree]) -> float:
        """What is left of each service's work is one run that never ended, unless its agent is slow."""
        unended = self._crashes.among(trace, orphans, self._now) if orphans else ()
        for each in unended:
            if (due_at := self._silent_for(trace, each.timeout)) > self._now:
                return due_at
        runless = why_runless(trace, orphans) if trace.spans and not trace.closings else None
        for each in unended:
            if turns := self._turns_of_a_task(trace, each):
                self._plain.close(trace, turns, each.awaits)
            else:
                self._crashes.close(trace, each)
        if runless and not trace.closings:
            self._recorder.result.count_runless({runless: 1})
        self._recorder.keep_logs(trace)
        self._recorder.let_go(trace)
        return math.inf

    def _turns_of_a_task(self, trace: OpenTrace, crash: Crash) -> list[Turn]:
        """Empty unless the steps reached their end, and the missing span above them may be no agent's."""
        run, lost = crash.rebuilt.run, self.lost_requests
        if (
            not self._closes_early
            or not lost.has_no_agent(run, [held.span for held in crash.members], is_named=bool(run.agent))
            or crash.is_doubtful
            or any(held.role > Role.STEP for held in crash.members)
            or trace.is_under_a_run(crash.trees[0].top)
        ):
            return []
        lost.notice(self._recorder.result)
        turns = self._plain.without_request(trace, crash.trees)
        is_likely = lost.are_possible or lost.is_known_as_plain(run) or has_its_own_span(turns[-1].members)
        have_ended = all(turn.rebuilt.has_ended and not turn.is_short for turn in turns)
        return turns if is_likely and have_ended and turns[-1].rebuilt.shows_agent else []

    def _close_left_behind(self, trace: OpenTrace, orphans: list[Tree]) -> None:
        for trees in list(left_behind(trace, orphans, self._now - self._waits.idle_timeout)):
            for each in self._crashes.among(trace, trees, self._now):
                if self._after(heard_at(each.trees), each.timeout) <= self._now:
                    self._crashes.close(trace, each)
                    trace.remove([held for held in each.members if held.span.span_id in trace.spans])
                    for tree in each.trees:
                        tree.is_taken = True
