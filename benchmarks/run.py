"""Every timing of docs/performance.md, as Markdown tables: run.py."""

import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    for script in ("speed", "settings", "cluster", "surface", "scale", "storage", "tuning", "vision", "gpu"):
        print(f"\n## {script}.py\n", flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name(f"{script}.py")], check=True)
