"""The tables. Every change here needs a migration in `migrations/versions`."""

from typing import Any

import sqlalchemy as sa

from spangauge.store.db.column_types import Name, Serial, Text

REVISION = "0015"

metadata = sa.MetaData()


def _lane() -> sa.Column[int]:
    """See `turns`. Rows that differ only in it belong together."""
    return sa.Column("lane", sa.Integer, primary_key=True, server_default="0")


def _pooled() -> sa.Column[int]:
    """Flags for the names that the totals have as `__other__`: see `rollups`. Null for none."""
    return sa.Column("pooled", sa.SmallInteger)


def _agent_key(kind: Any) -> list[sa.Column[str]]:
    return [sa.Column(name, kind, primary_key=True) for name in ("service_name", "environment", "agent")]


def _index_where_set(name: str, *columns: str) -> sa.Index:
    is_set = sa.text(f"{columns[0]} IS NOT NULL")
    return sa.Index(name, *columns, sqlite_where=is_set, postgresql_where=is_set)


runs = sa.Table(
    "runs",
    metadata,
    sa.Column("seq", Serial, primary_key=True),
    # The id starts with the trace id, so its index also finds the runs of a trace.
    sa.Column("id", Text, nullable=False),
    sa.Column("service_name", Name),
    sa.Column("environment", Name),
    sa.Column("agent", Name),
    sa.Column("version", Name),
    sa.Column("session_id", Name),
    sa.Column("status", Text, nullable=False),
    sa.Column("started_at", sa.Double),
    sa.Column("closed_at", sa.Double, nullable=False),
    sa.Column("closing", sa.LargeBinary, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Index("runs_by_id", "id", unique=True),
    _index_where_set("runs_by_session", "session_id", "started_at"),
    # These two end in what else names an agent, so that a scan need not touch the rows.
    sa.Index("runs_by_start", "agent", "started_at", "service_name", "environment"),
    sa.Index("runs_by_version", "agent", "version", "started_at", "service_name", "environment"),
    sqlite_autoincrement=True,
)

# Provisional runs whose place a run of another id took, each with the last revision that it can have had.
replaced_runs = sa.Table(
    "replaced_runs",
    metadata,
    sa.Column("id", Text, primary_key=True),
    sa.Column("by_seq", sa.BigInteger, nullable=False),
    sa.Column("revision", sa.Integer, nullable=False),
    # See `verdict_marks`. Null unless it is an earlier form of that run: a merged one was another agent's.
    sa.Column("verdicts", sa.LargeBinary),
    sa.Index("replaced_runs_by_seq", "by_seq"),
)

# What the bodies of runs share: see `pieces`.
pieces = sa.Table(
    "pieces",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("digest", sa.LargeBinary, nullable=False),
    sa.Column("uses", sa.BigInteger, nullable=False),
    sa.Column("zstd", sa.LargeBinary, nullable=False),
    sa.Index("pieces_by_digest", "digest"),
    sqlite_autoincrement=True,
)

piece_changes = sa.Table(
    "piece_changes",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

scores = sa.Table(
    "scores",
    metadata,
    sa.Column("run_seq", Serial, primary_key=True),
    sa.Column("scorer", Name, primary_key=True),
    sa.Column("outcome", Text, nullable=False),
    sa.Column("score", sa.Double),
    sa.Column("rationale", Text),
    sa.Column("reason", Text),
    sa.Column("kind", Text),
    sa.Column("version", Text, nullable=False),
    sa.Column("chosen", Text, nullable=False),
    sa.Column("probability", sa.Double),
    sa.Column("weight", sa.Double, nullable=False),
    # When a deferred verdict went to the feed, which is where the monitor has to take it back.
    sa.Column("published_at", sa.Double),
    # Set if a scorer read the whole conversation that ended in this run.
    sa.Column("conversation_id", Text),
    _pooled(),
    sqlite_with_rowid=False,
)
FAILED_SCORES = "failed_scores"
"""The index of failures by `run_seq`. It differs between the databases, so only migrations make it."""

conversations = sa.Table(
    "conversations",
    metadata,
    # The `seq` of the run with which the conversation was first seen.
    sa.Column("seq", Serial, primary_key=True, autoincrement=False),
    sa.Column("id", Text, nullable=False),
    sa.Column("service_name", Name),
    sa.Column("environment", Name),
    sa.Column("session_id", Name),
    sa.Column("agent", Text, nullable=False),
    sa.Column("turns", sa.BigInteger, nullable=False),
    sa.Column("started_at", sa.Double, nullable=False),
    sa.Column("last_at", sa.Double, nullable=False),
    sa.Column("last_seq", sa.BigInteger, nullable=False),
    # When it last gained a turn, by our clock, so that a backlog is no silence. Null once it is closed.
    sa.Column("heard_at", sa.Double),
    sa.Column("closings", sa.Integer, nullable=False),
    sa.Index("conversations_by_id", "id", unique=True),
    sa.Index("conversations_by_agent", "agent", "seq"),
    _index_where_set("conversations_by_session", "session_id"),
    _index_where_set("conversations_by_silence", "heard_at"),
)

conversation_turns = sa.Table(
    "conversation_turns",
    metadata,
    sa.Column("run_seq", Serial, primary_key=True, autoincrement=False),
    sa.Column("conversation_seq", sa.BigInteger, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
    # For a run with no conversation id: see `keys.Links`.
    sa.Column("follows", sa.LargeBinary),
    sa.Column("said", sa.LargeBinary),
    sa.Index("turns_in_order", "conversation_seq", "at", "run_seq"),
    _index_where_set("turns_by_follows", "follows"),
    _index_where_set("turns_by_said", "said", "run_seq"),
)

# Runs that were stored or replaced, and whose conversations do not show that yet.
ungrouped_runs = sa.Table(
    "ungrouped_runs",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("run_seq", sa.BigInteger, nullable=False),
    # False for one from before conversations were stored. It opens none, so an upgrade calls no judge.
    sa.Column("is_live", sa.Boolean, nullable=False, server_default=sa.true()),
    sqlite_autoincrement=True,
)


def _entry_columns() -> list[sa.Column[Any]]:
    return [
        sa.Column("seq", Serial, primary_key=True, autoincrement=False),
        sa.Column("service_name", Text, nullable=False),
        sa.Column("environment", Text, nullable=False),
        sa.Column("agent", Text, nullable=False),
        sa.Column("version", Text, nullable=False),
        sa.Column("status", Text, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("tools", Text, nullable=False),
        sa.Column("text", Text, nullable=False),
        sa.Column("model", Text, nullable=False, server_default=""),
        sa.Column("attributes", Text, nullable=False, server_default=""),
        sa.Column("duration_s", sa.Double),
        sa.Column("cost_usd", sa.Double),
    ]


# This and `run_blocks` make runs findable: see `catalogue`.
run_entries = sa.Table("run_entries", metadata, *_entry_columns(), _pooled())

# The entries of the runs that live on only in `kept_runs`.
kept_entries = sa.Table("kept_entries", metadata, *_entry_columns(), sa.Column("session_id", Name))

# See `text_index`.
text_pages = sa.Table(
    "text_pages",
    metadata,
    sa.Column("page", Serial, primary_key=True, autoincrement=False),
    sa.Column("terms", sa.Text().with_variant(sa.ARRAY(sa.Integer), "postgresql"), nullable=False),
)
TEXT_SEARCH = "text_search"
"""The index of `text_pages`: an FTS5 table that triggers fill, or a GIN index. Only migrations make it."""

# See `text_prints`.
text_prints = sa.Table(
    "text_prints",
    metadata,
    sa.Column("id", Serial, primary_key=True, autoincrement=False),
    sa.Column("cells", sa.LargeBinary, nullable=False),
)

unindexed_pages = sa.Table(
    "unindexed_pages",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("page", sa.BigInteger, nullable=False),
    # The page's entries are from an earlier release, and must be filled in from the runs' bodies.
    sa.Column("is_outdated", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Index("unindexed_pages_in_order", "page"),
)

run_blocks = sa.Table(
    "run_blocks",
    metadata,
    sa.Column("facet", Text, primary_key=True),
    sa.Column("name", Text, primary_key=True),
    sa.Column("block", sa.BigInteger, primary_key=True),
    _lane(),
    sqlite_with_rowid=False,
)

# Running totals: see `rollups`. They hold no text of a run, and go when the run `last_seq` does.
run_totals = sa.Table(
    "run_totals",
    metadata,
    *_agent_key(Text),
    sa.Column("hour", sa.BigInteger, primary_key=True),
    sa.Column("version", Text, primary_key=True),
    sa.Column("status", Text, primary_key=True),
    sa.Column("content_hint", Text, primary_key=True),
    _lane(),
    sa.Column("runs", sa.BigInteger, nullable=False),
    sa.Column("last_at", sa.Double, nullable=False),
    sa.Column("last_seq", sa.BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

score_totals = sa.Table(
    "score_totals",
    metadata,
    *_agent_key(Text),
    sa.Column("hour", sa.BigInteger, primary_key=True),
    sa.Column("scorer", Text, primary_key=True),
    sa.Column("outcome", Text, primary_key=True),
    sa.Column("reason", Text, primary_key=True),
    _lane(),
    sa.Column("runs", sa.BigInteger, nullable=False),
    sa.Column("last_seq", sa.BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

score_trends = sa.Table(
    "score_trends",
    metadata,
    *_agent_key(Text),
    sa.Column("width", sa.Integer, primary_key=True),
    sa.Column("start", sa.BigInteger, primary_key=True),
    sa.Column("scorer", Text, primary_key=True),
    _lane(),
    sa.Column("runs", sa.BigInteger, nullable=False),
    sa.Column("passes", sa.BigInteger, nullable=False),
    sa.Column("weight", sa.Double, nullable=False),
    sa.Column("passed_weight", sa.Double, nullable=False),
    sa.Column("weighted_score", sa.Double, nullable=False),
    sa.Column("last_seq", sa.BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("scorer", Text, primary_key=True),
    sa.Column("run_seq", Serial, primary_key=True),
    sa.Column("chosen", Text, nullable=False),
    sa.Column("probability", sa.Double, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("due_at", sa.Double, nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("cutoffs", sa.Integer, nullable=False),
    sa.Column("weight", sa.Double, nullable=False),
    sa.Column("owner", Text),
    sa.Index("jobs_by_due", "scorer", "due_at"),
)

omissions = sa.Table(
    "omissions",
    metadata,
    sa.Column("hour", sa.BigInteger, primary_key=True),
    *_agent_key(Name),
    sa.Column("scorer", Name, primary_key=True),
    sa.Column("reason", Text, primary_key=True),
    _lane(),
    sa.Column("runs", sa.BigInteger, nullable=False),
)

judge_ledger = sa.Table(
    "judge_ledger",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

# Scores that the monitor's saved state does not include yet. A row commits with its runs and is deleted
# when that state is saved, so none is missed or read twice, in whatever order transactions commit.
score_feed = sa.Table(
    "score_feed",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sqlite_autoincrement=True,
)

monitor_state = sa.Table(
    "monitor_state",
    metadata,
    sa.Column("key", Text, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Column("parked_at", sa.Double),
)

monitor_epoch = sa.Table(
    "monitor_epoch",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("epoch", sa.BigInteger, nullable=False),
)

replay_marks = sa.Table(
    "replay_marks",
    metadata,
    sa.Column("owner", Text, primary_key=True),
    sa.Column("replay_from", sa.Double, nullable=False),
    sa.Column("noted_at", sa.Double, nullable=False),
    sa.Column("listening_since", sa.Double),
)

incidents = sa.Table(
    "incidents",
    metadata,
    sa.Column("seq", Serial, primary_key=True),
    sa.Column("id", Text, nullable=False),
    sa.Column("agent", Text, nullable=False),
    sa.Column("kind", Text, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Column("ended_at", sa.Double),
    sa.Column("explanation", sa.LargeBinary),
    sa.Column("explained_at", sa.Double),
    sa.Column("accept_asked", sa.Boolean),
    sa.Column("exported", sa.Boolean),
    sa.Index("incidents_by_id", "id", unique=True),
    sa.Index("incidents_by_end", "ended_at"),
)

notices = sa.Table(
    "notices",
    metadata,
    sa.Column("destination", Text, primary_key=True),
    sa.Column("event", Text, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

inquiries = sa.Table(
    "inquiries",
    metadata,
    sa.Column("id", Text, primary_key=True),
    sa.Column("agent", Text, nullable=False),
    sa.Column("began_at", sa.Double, nullable=False),
    sa.Column("ended_at", sa.Double),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

# A sample's score is in `scores`, unless a person gave it. One whose run is deleted counts for nothing.
inquiry_samples = sa.Table(
    "inquiry_samples",
    metadata,
    sa.Column("inquiry_id", Text, primary_key=True),
    sa.Column("scorer", Text, primary_key=True),
    sa.Column("run_seq", sa.BigInteger, primary_key=True),
    sa.Column("is_after", sa.Boolean, nullable=False),
    sa.Column("review", sa.Double),
)

# Copies of the runs that people worked on. Retention leaves them, and their rows in `scores`.
kept_runs = sa.Table(
    "kept_runs",
    metadata,
    sa.Column("id", Text, primary_key=True),
    # The run's own id, or that of a later turn which needs it.
    sa.Column("kept_for", Text, primary_key=True),
    sa.Column("seq", Serial, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Index("kept_runs_by_owner", "kept_for"),
    sa.Index("kept_runs_by_seq", "seq"),
)

score_reviews = sa.Table(
    "score_reviews",
    metadata,
    sa.Column("run_id", Text, primary_key=True),
    sa.Column("scorer", Name, primary_key=True),
    sa.Column("reviewer_id", Text, primary_key=True),
    sa.Column("version", Text, nullable=False),
    sa.Column("outcome", Text, nullable=False),
    sa.Column("agrees", sa.Boolean, nullable=False),
    sa.Column("note", Text, nullable=False),
    sa.Column("reviewed_at", sa.Double, nullable=False),
    sa.Column("reviewer", Text, nullable=False, server_default=""),
    sa.Column("is_outdated", sa.Boolean, nullable=False, server_default=sa.false()),
)

corrections = sa.Table(
    "corrections",
    metadata,
    sa.Column("run_id", Text, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

dataset_runs = sa.Table(
    "dataset_runs",
    metadata,
    sa.Column("name", Text, primary_key=True),
    sa.Column("run_id", Text, primary_key=True),
    sa.Column("added_at", sa.Double, nullable=False),
    sa.Index("dataset_runs_by_run", "run_id"),
)

PEOPLES_WORK = (score_reviews, corrections, dataset_runs)
"""A run is kept past retention while a row of one of these has its `run_id`."""

# Outcomes that are not scores yet.
waiting_scores = sa.Table(
    "waiting_scores",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("trace_id", Text, nullable=False),
    sa.Column("span_id", Text, nullable=False),
    sa.Column("session_id", Text, nullable=False),
    sa.Column("service_name", Text, nullable=False),
    sa.Column("name", Text, nullable=False),
    sa.Column("value", sa.Double, nullable=False),
    sa.Column("comment", Text, nullable=False),
    sa.Column("is_event", sa.Boolean, nullable=False),
    sa.Column("received_at", sa.Double, nullable=False),
    sa.Column("due_at", sa.Double, nullable=False),
    sa.Index("waiting_scores_by_subject", "trace_id", "session_id"),
    sa.Index("waiting_scores_by_due", "due_at"),
    sqlite_autoincrement=True,
)

outcome_names = sa.Table(
    "outcome_names",
    metadata,
    sa.Column("name", Text, primary_key=True),
    sa.Column("used_at", sa.Double, nullable=False),
)

# One outcome of one agent: see `outcomes.streams`.
outcome_streams = sa.Table(
    "outcome_streams",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("service_name", Text, nullable=False),
    sa.Column("environment", Text, nullable=False),
    sa.Column("agent", Text, nullable=False),
    sa.Column("name", Text, nullable=False),
    sa.Column("due_at", sa.Double),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Index("outcome_streams_by_name", "service_name", "environment", "agent", "name", unique=True),
)

# For each row of `scores` that is an outcome: how late it came, and when the monitor was given it.
outcomes = sa.Table(
    "outcomes",
    metadata,
    sa.Column("run_seq", Serial, primary_key=True),
    sa.Column("name", Text, primary_key=True),
    sa.Column("stream_id", sa.BigInteger, nullable=False),
    sa.Column("is_of_conversation", sa.Boolean, nullable=False),
    sa.Column("run_at", sa.Double, nullable=False),
    sa.Column("received_at", sa.Double, nullable=False),
    sa.Column("delay_s", sa.Double, nullable=False),
    sa.Column("given_at", sa.Double),
    sa.Index("outcomes_by_turn", "stream_id", "given_at", "run_at"),
)

# What was deleted on request: a trace id, or the digest of a conversation's id.
tombstones = sa.Table(
    "tombstones",
    metadata,
    sa.Column("key", Text, primary_key=True),
    sa.Column("deleted_at", sa.Double, nullable=False),
    sqlite_with_rowid=False,
)

shared_keys = sa.Table(
    "shared_keys",
    metadata,
    sa.Column("purpose", Text, primary_key=True),
    sa.Column("secret", sa.LargeBinary, nullable=False),
)

# For each service: when it last gave a run, and the traces since then that gave none, by reason.
service_traffic = sa.Table(
    "service_traffic",
    metadata,
    sa.Column("service_name", Text, primary_key=True),
    sa.Column("outcome", Text, primary_key=True),
    sa.Column("traces", sa.BigInteger, nullable=False),
    sa.Column("last_at", sa.Double, nullable=False),
)

# Spans of open and provisional runs, and what assembly has learned: see `open_traces`.
trace_parts = sa.Table(
    "trace_parts",
    metadata,
    sa.Column("id", Serial, primary_key=True, autoincrement=False),
    sa.Column("trace_id", Text, nullable=False),
    sa.Column("inbox", Text, nullable=False),
    sa.Column("due_at", sa.Double, nullable=False),
    sa.Column("kept", sa.LargeBinary),
    sa.Column("service_name", Name),
    sa.Column("environment", Name),
    sa.Column("session_id", Name),
    sa.Column("started_at", sa.Double, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Index("trace_parts_by_trace", "trace_id"),
    sa.Index("trace_parts_by_due", "due_at"),
)

silences = sa.Table(
    "silences",
    metadata,
    sa.Column("service_name", Name, primary_key=True),
    sa.Column("agent", Name, primary_key=True),
    sa.Column("seen", Text, nullable=False),
    sa.Column("last_at", sa.Double, nullable=False),
)

nestings = sa.Table(
    "nestings",
    metadata,
    sa.Column("key", Text, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Column("last_at", sa.Double, nullable=False),
)
