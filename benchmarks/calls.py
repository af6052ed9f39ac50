"""Random fits with every public call on them, to find errors that are no CitoError.

python -m benchmarks.calls FIRST LAST, from the repository's root, runs the seeds from FIRST up to LAST.
"""

import re
import sys
from collections import Counter

from tests.calls import outcomes

if __name__ == "__main__":
    faults, refusals, count = Counter(), Counter(), 0
    for seed in range(*map(int, sys.argv[1:3] or (0, 300))):
        for outcome in outcomes(seed):
            count += 1
            if outcome.refusal:
                refusals[f"{outcome.call.partition('(')[0]}: {re.sub(r'[0-9]+', '#', outcome.refusal)}"] += 1
            elif outcome.fault:
                place = re.findall(r'File ".*/(pycito/.*|tests/.*)", (line \d+)', outcome.fault)[-1]
                faults[place] += 1
                if faults[place] == 1:
                    print(outcome, flush=True)
    for message, times in refusals.most_common():
        print(f"{times:6} refused  {message[:200]}")
    for place, times in faults.most_common():
        print(f"{times:6} FAULTS   {', '.join(place)}")
    print(f"{count} calls: {refusals.total()} refused, {faults.total()} faults")
    sys.exit(bool(faults))
