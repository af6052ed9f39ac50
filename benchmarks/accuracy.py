"""Default fits against the best of four peers: accuracy.py METHOD FOLDER... [--time-realmlp].

METHOD is the folder with tasks.py and peers.py, which define the folds, the scores and the peers. Each FOLDER
holds tables, their index.json and the peer_scores.json that peers.py gave for them. A ratio below 1 beats
every peer. Timing RealMLP needs pytabkit.
"""

import argparse
import json
import statistics
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from timing import print_machine, print_table

from pycito import dnn


def evaluate(task: Any, seeds: int) -> tuple[float, float]:
    """The mean score, and the CPU seconds of one fit with its prediction."""
    scores, start = [], time.process_time()
    for seed in range(seeds):
        for train, test in task.folds():
            model = dnn(task.formula, train, loss=task.loss, seed=seed, verbose=False)
            scores.append(task.score(test, model.predict(test, type="response").to_numpy()))
    return statistics.mean(scores), (time.process_time() - start) / len(scores)


def rows(folder: Path, seeds: int, time_realmlp: bool) -> Iterator[list[str]]:
    from tasks import load_tasks

    peer_scores = json.loads((folder / "peer_scores.json").read_text())
    results = []
    for task in load_tasks(folder):
        peer, best = min(peer_scores[task.name].items(), key=lambda item: item[1]["score"])
        score, seconds = evaluate(task, seeds)
        realmlp = peer_scores[task.name]["realmlp"]
        if time_realmlp:
            import peers

            with warnings.catch_warnings(action="ignore"):
                realmlp = peers.evaluate(task, "realmlp")
        results.append((score / best["score"], seconds, realmlp["cpu_s_per_fit"]))
        yield [task.name, f"{len(task.data):,}", task.loss, peer, *(f"{value:.3f}" for value in results[-1])]
    ratios, ours, theirs = zip(*results, strict=True)
    totals = statistics.geometric_mean(ratios), sum(ours), sum(theirs)
    yield ["geometric mean, total", "", "", "", *(f"{value:.3f}" for value in totals)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--time-realmlp", action="store_true", help="instead of reading its recorded time")
    arguments = parser.parse_args()
    sys.path.append(str(arguments.method))
    print_machine()
    for folder in arguments.folders:
        header = ["Table", "Rows", "Loss", "Best peer", "Ratio", "CPU s", "RealMLP CPU s"]
        print_table(header, rows(folder, arguments.seeds, arguments.time_realmlp))
