"""What the live display costs in a real kernel: live_display.py. Needs nbclient and ipykernel."""

import nbformat
from nbclient import NotebookClient

CELL = """
import time, numpy as np, plotly.data, pycito

tips, lines = plotly.data.tips(), []

def clocks():
    return np.array([time.perf_counter(), time.process_time()])

def seconds(**settings):
    began = clocks()
    pycito.dnn("tip ~ .", tips, seed=1, **settings)
    return clocks() - began

for settings, pairs in [({}, 40), ({"bootstrap": 120}, 12)]:
    seconds(**settings)
    times = np.array([[seconds(verbose=v, **settings) for v in (False, True)] for _ in range(pairs)])
    wall, cpu = np.median(times[:, 1] / times[:, 0], 0) - 1
    lines.append(f"{settings}: {np.median(times[:, 0, 0]):.2f} s silent; live {wall:+.1%}, CPU {cpu:+.1%}")
print(*lines, sep="\\n")
"""

if __name__ == "__main__":
    notebook = NotebookClient(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)])).execute()
    print(notebook.cells[0].outputs[-1].text)
