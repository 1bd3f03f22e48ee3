import subprocess
import sys

SCRIPT = """
import sqlite3
before = set(sqlite3.adapters)
import spangauge.store
assert set(sqlite3.adapters) == before

from spangauge.base.process.runtime import keep_lean
keep_lean()
values = (None, b"", b"a", 1, "b")
assert sqlite3.connect(":memory:").execute("SELECT ?, ?, ?, ?, ?", values).fetchone() == values
"""


def test_only_the_service_tunes_sqlite3_for_its_process_and_that_changes_no_value():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
