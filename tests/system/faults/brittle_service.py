"""`spangauge`, with a bug in each stage that the word POISON and the stage's name sets off."""

import sqlite3

from spangauge.cli import main
from spangauge.scoring import ScoringPlan
from spangauge.store.incidents import feed
from spangauge.traces.assemble import assembler, rebuilding, whole_runs
from spangauge.traces.otlp import attributes


def plant(stage, owner, name, error):
    sound = getattr(owner, name)

    def brittle(*args, **kwargs):
        if f"POISON {stage}" in repr(args):
            raise error
        return sound(*args, **kwargs)

    setattr(owner, name, brittle)


if __name__ == "__main__":
    plant("decoder", attributes.SpanAttributes, "add", RecursionError())
    plant("role", assembler, "role_of", TypeError())
    plant("role", whole_runs, "is_plain", TypeError())
    plant("dialect", rebuilding, "rebuild", KeyError())
    plant("dialect", whole_runs, "rebuild_all", KeyError())
    plant("scoring", ScoringPlan, "score_all", ValueError())
    plant("scoring", ScoringPlan, "score", ValueError())
    plant("row", feed, "publish", sqlite3.DataError())  # after the run's other rows were written
    plant("body", feed.FeedRun, "with_verdicts", OverflowError())
    main()
