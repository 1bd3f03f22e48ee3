"""Runs, their scores and the monitor's state, in SQLite or PostgreSQL. All SQL is in this package.

Other packages import from here and from a folder such as `runs`, never from a module inside one.
They may pass a `Connection` from one store function to the next, but run no statement on it. A call that
fails raises `StoreUnavailable` (try again) or `StoreRefused` (it will never work).

Example:
    database = open_database(Path("store.db"))
    latest = RunReader(database).find(RunFilter(agent="support"), limit=10)
"""

from sqlalchemy import Connection

from spangauge.store.db.database import Database
from spangauge.store.db.errors import StoreError, StoreRefused, StoreUnavailable
from spangauge.store.db.keys import redaction_key
from spangauge.store.db.leadership import Deposed, Leadership
from spangauge.store.db.schema import REVISION
from spangauge.store.db.sqlite import SqliteDatabase
from spangauge.store.db.watch import StoreWatch
from spangauge.store.opening.copying import copy_store
from spangauge.store.opening.migrating import check_file_revision
from spangauge.store.opening.opening import STORE_FILE, embedded_store, open_database, open_store
from spangauge.store.opening.salvage import mend_store
