"""Every timing of docs/performance.md, as Markdown tables: run.py."""

import os
import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    for script in ("speed", "settings", "cluster", "surface", "scale", "storage", "tuning", "vision", "gpu"):
        print(f"\n## {script}.py\n", flush=True)
        threads = {"OMP_NUM_THREADS": "1"} if script == "storage" else {}
        subprocess.run(
            [sys.executable, Path(__file__).with_name(f"{script}.py")], check=True, env=os.environ | threads
        )
