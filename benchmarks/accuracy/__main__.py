"""Default fits against the best peer of each table. A ratio below 1 beats them all.

cd benchmarks && OMP_NUM_THREADS=1 python -m accuracy [SET...]

The peers' scores are recorded in peer_scores.json. `--peers catboost ...` runs those again, and records that.
"""

import argparse
import json
import statistics
import time
import warnings
from pathlib import Path

import numpy as np
from timing import print_machine, print_table

from accuracy import peers
from accuracy.tables import SETS
from accuracy.tasks import Task, tasks_of
from pycito import dnn

RECORD = Path(__file__).with_name("peer_scores.json")


def evaluate(task: Task, seeds: int) -> np.ndarray:
    """The mean score, and the CPU seconds of one fit."""
    found = []
    for seed in range(seeds):
        for train, test in task.splits():
            start = time.process_time()
            model = dnn(f"{task.table.response} ~ .", train, loss=task.table.loss, seed=seed, verbose=False)
            seconds = time.process_time() - start
            found.append((task.score(test, model.predict(test)), seconds))
    return np.mean(found, 0)


def peer_scores(name: str, task: Task, again: list[str]) -> dict[str, dict[str, float]]:
    fresh = {
        p: peers.evaluate(p, task) for p in (peers.OF_RAW if task.is_raw else peers.OF_CLEAN) if p in again
    }
    record = json.loads(RECORD.read_text())
    scores = record.setdefault(name, {}).setdefault(task.table.name, {})
    if fresh:
        scores |= fresh
        RECORD.write_text(json.dumps(record, indent=1) + "\n")
    return scores


def rows(name: str, seeds: int, again: list[str]):
    results = []
    for task in tasks_of(name):
        scores = peer_scores(name, task, again)
        if seeds:
            best, (score, seconds) = (
                min(scores, key=lambda peer: scores[peer]["score"]),
                evaluate(task, seeds),
            )
            results.append((score / scores[best]["score"], seconds, scores[timed_peer(name)]["cpu_s"]))
            yield task.table.name, f"{len(task.data):,}", task.table.loss, best, *shown(*results[-1])
    if results:
        ratios, ours, theirs = zip(*results, strict=True)
        yield (
            "Geometric mean, total",
            "",
            "",
            "",
            *shown(statistics.geometric_mean(ratios), sum(ours), sum(theirs)),
        )


def timed_peer(name: str) -> str:
    return "catboost" if name.startswith("raw") else "realmlp"


def shown(ratio: float, *seconds: float) -> list[str]:
    return [f"{ratio:.3f}", *(f"{each:.1f}" for each in seconds)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(SETS), help=f"of {', '.join(SETS)}")
    parser.add_argument("--seeds", type=int, default=3, help="0 runs only the peers")
    parser.add_argument("--peers", nargs="+", default=[], choices={*peers.OF_RAW, *peers.OF_CLEAN})
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print_machine()
    for name in arguments.sets:
        header = [name, "Rows", "Loss", "Best peer", "Ratio", "CPU s", f"CPU s of {timed_peer(name)}"]
        print_table(header, rows(name, arguments.seeds, arguments.peers))
