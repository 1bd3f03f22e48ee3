"""What keeping runs searchable adds to the cost of ingesting them. See docs/reference/performance.md."""

import argparse
import itertools
import time
from contextlib import closing
from pathlib import Path

from benchmarks.reading.traffic import scored_runs
from benchmarks.service.load import Load
from benchmarks.service.subject import WARM_UP_RUNS, Subject, scratch_folder
from spangauge.store import open_database
from spangauge.store.db.inserting import insert_rows
from spangauge.store.db.schema import run_entries
from spangauge.store.runs import RunReader, TextIndexer
from spangauge.store.runs.catalogue import SearchRow
from spangauge.store.runs.searched_text import searchable_text
from spangauge.store.runs.text_index import note_unindexed, purge_index

BATCH = 256


def usual_runs(count):
    """The service's CPU for a run, and the runs that it stored."""
    with scratch_folder() as folder:
        with Subject(folder) as service:
            service.ingest_runs(Load(seed="warm-up"), WARM_UP_RUNS)
            cpu_s = service.ingest_runs(Load(), count).cpu_s / count
        with closing(open_database(service.data_dir / "store.db")) as database:
            return cpu_s, [each.run for each in RunReader(database).each(range(1, count + 1))]


def indexing(database, runs):
    """For a run: the CPU to gather its text and to index it, its characters, and its bytes of index."""
    numbered, indexer = enumerate(runs, 1), TextIndexer(database)
    count = gathering = indexed = characters = grown = 0
    while batch := list(itertools.islice(numbered, BATCH)):
        began = time.process_time()
        characters += sum(len(searchable_text(run)) for _, run in batch)
        gathering += time.process_time() - began
        with database.writing() as connection:
            entries = [SearchRow.of(seq, run, time.time()) for seq, run in batch]
            insert_rows(connection, run_entries, SearchRow._fields, entries)
            note_unindexed(connection, (seq for seq, _ in batch))
        before, began = database.used_bytes(), time.process_time()
        while indexer.step():
            pass
        indexed += time.process_time() - began
        count, grown = count + len(batch), grown + database.used_bytes() - before
    return gathering / count, indexed / count, characters / count, grown / count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000, help="runs of random words")
    parser.add_argument("--send", type=int, default=10_000, help="usual runs to send to a service")
    parser.add_argument("--store", help="for the random words: the URL of an empty PostgreSQL database")
    options = parser.parse_args()
    whole, stored = usual_runs(options.send)
    varied = (run for run, _ in scored_runs(options.runs, time.time()))
    with scratch_folder() as folder:
        with closing(open_database(Path(folder, "usual.db"))) as database:
            found = {"The usual run": indexing(database, stored)}
        with closing(open_database(options.store or Path(folder, "varied.db"))) as database:
            found["Random words"] = indexing(database, varied)
            began = time.process_time()
            purge_index(database)
            purging = time.process_time() - began
    rest = whole - sum(found["The usual run"][:2])
    print(f"Apart from search, the service takes {rest * 1e6:.0f} µs for the usual run.\n")
    print("| Text | Characters | Gathering | Indexing | Added | Index |\n|---|--:|--:|--:|--:|--:|")
    for name, (gathering, indexed, characters, size) in found.items():
        times = f"{gathering * 1e6:.0f} µs | {indexed * 1e6:.0f} µs | {(gathering + indexed) / rest:.1%}"
        print(f"| {name} | {characters:.0f} | {times} | {size:.0f} bytes |")
    print(f"\nRewriting the index of {options.runs:,} runs after a deletion: {purging:.1f} s of CPU")


if __name__ == "__main__":
    main()
