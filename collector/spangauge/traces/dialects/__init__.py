"""Turns spans into Runs. No other package knows an attribute's name.

A convention (`genai`, `openinference`, `openllmetry`, `mlflow`, `vercel`, `adk_attributes`) reads one span
into a `Step`. A module in `frameworks` corrects what one framework does differently. `reader` chooses both,
and `builder` makes the Run from the steps alone.
"""

from spangauge.traces.dialects.base import DialectOptions, Rebuilt, Role, RunSpans
from spangauge.traces.dialects.builder import rebuild, rebuild_all
from spangauge.traces.dialects.frameworks import framework_of
from spangauge.traces.dialects.genai import SESSION_ID, TOOL_DEFINITIONS
from spangauge.traces.dialects.invocations import may_cover_turns, split_invocations
from spangauge.traces.dialects.labels import place_of
from spangauge.traces.dialects.metadata import spellings_of
from spangauge.traces.dialects.plain_apps import needs_an_agent, stated_session
from spangauge.traces.dialects.plain_spans import owner_of, plumbing_sieve, reduce_plain
from spangauge.traces.dialects.reader import is_model_log, is_plain, read_step, role_of
from spangauge.traces.dialects.splitting import split_into_turns
from spangauge.traces.dialects.unread import calls_asked_for, is_model_call, looks_like_a_model_call
