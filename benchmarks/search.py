"""Measures how well and how fast search works on any backlog in bd's JSONL.

    python benchmarks/search.py quality ISSUES.jsonl... [--keep FOLDER]
    python benchmarks/search.py speed ISSUES.jsonl [--keep FOLDER] [--beads 10000]

Quality asks with a bead's title for the beads that its author linked it to. Speed repeats the backlog under new ids
up to the size asked for, and times whole commands. Both need the `semantic` extra, unless --lexical-only is given.
"""

import argparse
import hashlib
import itertools
import random
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
from array import array
from functools import partial
from pathlib import Path

from rig import timed
from support.site import GRID

from gridstation.base.errors import GridError
from gridstation.base.home import home_at
from gridstation.beads.fulltext import document_of
from gridstation.beads.jsonl import read_backlog
from gridstation.compose import load
from gridstation.ops.search_sources import sources_of
from gridstation.search import finding, semantic
from gridstation.search.corpora import open_corpora
from gridstation.search.embedders import embedder_for
from gridstation.search.indexing import update_index
from gridstation.search.vectors import index_file

LINKS = {"discovered-from", "related", "relates-to", "duplicates"}
DEPTH = 100


class CachingEmbedder:
    """An embedder that embeds each text once, however many backlogs, copies and runs hold it."""

    def __init__(self, embedder, file):
        self.provider = embedder.provider
        self.model = embedder.model
        self.prepare = embedder.prepare
        self._embedder = embedder
        self._cache = sqlite3.connect(file)
        self._cache.execute("CREATE TABLE IF NOT EXISTS vectors (model, text, vector, PRIMARY KEY (model, text))")

    def embed(self, texts):
        if new := [text for text in texts if not self._cached(text)]:
            with self._cache:
                for text, vector in zip(new, self._embedder.embed(new), strict=True):
                    self._cache.execute("REPLACE INTO vectors VALUES (?, ?, ?)", (self.model, text, array("f", vector)))
        return [array("f", self._cached(text)[0]) for text in texts]

    def _cached(self, text):
        return self._cache.execute(
            "SELECT vector FROM vectors WHERE (model, text) = (?, ?)", (self.model, text)
        ).fetchone()


def station_with(records, folder, options):
    """Make a home that holds `records`. Return its path, its sources, and its semantic index or None."""
    home = folder / hashlib.sha256(repr((records, options.model)).encode()).hexdigest()[:12]
    (home / ".grid/state").mkdir(parents=True, exist_ok=True)
    model = f'[search]\nmodel = "{options.model}"\n' if options.model else ""
    (home / "grid.toml").write_text(f'[substations.app]\nroot = "."\n{model}')
    grid = load(home_at(home))
    grid.station.substation("app").store.import_records(records)
    if options.lexical_only:
        return home, sources_of(grid), None
    embedder = CachingEmbedder(embedder_for(grid.config.search, home), folder / "vectors.db")
    update_index(sources_of(grid), index_file(home), embedder)
    return home, sources_of(grid), semantic.SemanticIndex(index_file(home), embedder)


def questions(records):
    """Yield each bead that links to others, with their ids."""
    ids = {record["id"] for record in records}
    for record in records:
        edges = record.get("dependencies", ())
        linked = {edge["depends_on_id"] for edge in edges if edge.get("type", "").replace("_", "-") in LINKS}
        if wanted := (linked | {record.get("duplicate_of")}) & ids - {record["id"]}:
            yield record, wanted


def methods(records, sources, meaning):
    """Return the search methods by name. Each takes a query and returns ids, the best first."""
    texts = {bead.id: f"{bead.title}\n{bead.body}".casefold() for bead in map(document_of, records)}

    def by_each_word(query):
        words = set(re.findall(r"\w+", query.casefold()))
        counts = {bead_id: sum(word in text for word in words) for bead_id, text in texts.items()}
        return sorted(filter(counts.get, counts), key=counts.get, reverse=True)

    def by_search(query, meaning=None):
        found = finding.search(sources, query, limit=DEPTH + 1, meaning=meaning)
        assert not found.failures and (not meaning or found.index.outcome == "current"), found
        return [hit.id for hit in found.hits]

    def by_meaning(query):
        with open_corpora(sources) as corpora:
            nearest = semantic.ranked(corpora, meaning, query, finding.EVERYTHING, DEPTH + 1)
        return [key.id for key in nearest.ranking]

    def by_whole_title(query):
        return [bead_id for bead_id, text in texts.items() if query.casefold() in text]

    by_name = {"substring, whole title": by_whole_title, "substring, each word": by_each_word, "lexical": by_search}
    if meaning:
        by_name |= {"semantic": by_meaning, "fused": lambda query: by_search(query, meaning)}
    return by_name


def scores(ranking, asker, wanted):
    """Return recall at 10 and the reciprocal rank, with the asking bead left out."""
    others = [bead_id for bead_id in ranking if bead_id != asker][:DEPTH]
    first = next((rank for rank, bead_id in enumerate(others, 1) if bead_id in wanted), None)
    return len(wanted.intersection(others[:10])) / len(wanted), 1 / first if first else 0


def means(rows):
    return [statistics.fmean(column) for column in zip(*rows, strict=True)]


def print_scores(heading, by_method):
    print(f"\n{heading}\n  {'':24} recall@10    MRR")
    for name, rows in by_method.items():
        print("  {:24} {:9.3f} {:6.3f}".format(name, *means(rows)))


def quality(files, folder, options):
    pooled = {}
    for file in files:
        records = read_backlog(file.read_bytes())
        if not (asked := list(questions(records))):
            print(f"\n{file}: {len(records):,} beads, and no links to ask about")
            continue
        _, sources, meaning = station_with(records, folder, options)
        by_method = {
            name: [scores(rank(record["title"]), record["id"], wanted) for record, wanted in asked]
            for name, rank in methods(records, sources, meaning).items()
        }
        print_scores(f"{file}: {len(records):,} beads, {len(asked)} queries", by_method)
        pooled = {name: pooled.get(name, []) + rows for name, rows in by_method.items()}
    if len(files) > 1 and pooled:
        print_scores(f"All: {len(pooled['lexical'])} queries", pooled)
    if "fused" not in pooled:
        return
    for rival in ("lexical", "semantic"):
        gains = [(a[0] - b[0], a[1] - b[1]) for a, b in zip(pooled["fused"], pooled[rival], strict=True)]
        rng = random.Random(0)
        resampled = zip(*(means(rng.choices(gains, k=len(gains))) for _ in range(2000)), strict=True)
        quantiles = [statistics.quantiles(samples, n=40) for samples in resampled]
        spans = [f"{cuts[0]:+.3f} to {cuts[-1]:+.3f}" for cuts in quantiles]
        print(f"fused less {rival}, 95% bootstrap interval: recall@10 {spans[0]}, MRR {spans[1]}")


def speed(files, folder, options):
    originals = [record for file in files for record in read_backlog(file.read_bytes())]
    copies = itertools.islice(itertools.cycle(originals), options.beads)
    records = [record | {"id": f"app-{number}", "dependencies": []} for number, record in enumerate(copies)]
    home, _, meaning = station_with(records, folder, options)
    asked = random.Random(0).choices(records, k=options.runs)
    commands = {"grid bead create --help (start-up)": [["bead", "create", "--help"]] * options.runs}
    commands["grid search TITLE"] = [["search", "--", bead["title"]] for bead in asked]
    if meaning:
        commands["grid search --semantic TITLE"] = [["search", "--semantic", "--", bead["title"]] for bead in asked]
        commands["grid search --like ID"] = [["search", "--like", bead["id"]] for bead in asked]
        commands["grid index, nothing changed"] = [["index"]] * options.runs
    print(f"{len(records):,} beads, {options.runs} runs, in seconds\n  {'':36} median  worst  median CPU")
    for name, runs in commands.items():
        walls, cpus = zip(*(timed(partial(run, home, arguments)) for arguments in runs), strict=True)
        print(f"  {name:36} {statistics.median(walls):6.3f} {max(walls):6.3f} {statistics.median(cpus):11.3f}")


def run(home, arguments):
    done = subprocess.run([GRID, "--home", home, *arguments], capture_output=True)
    assert done.returncode == 0 and not done.stderr, done.stderr.decode()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["quality", "speed"])
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--keep", type=Path, help="a folder in which stores and vectors are kept between runs")
    parser.add_argument("--lexical-only", action="store_true")
    parser.add_argument("--model", help="a local model other than the default")
    parser.add_argument("--beads", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=15)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            measure = quality if options.measure == "quality" else speed
            measure(options.files, (options.keep or Path(scratch)).resolve(), options)
        except (GridError, OSError) as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
