"""One model from file to report, with no cached tables, at the 2009 paper's size and at ten times that.

python benchmarks/scaling.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from hickfit.workflows import demo_trials

FORMULA = "threshold=emphasis + log(k) + (emphasis | participant)"
SIZES = {"39 × 256": (39, 8), "39 × 2,560": (39, 80), "390 × 256": (390, 8)}

for name, (participants, blocks) in SIZES.items():
    with tempfile.TemporaryDirectory() as folder:
        demo_trials(participants, blocks=blocks)[0].to_csv(Path(folder) / "trials.csv", index=False)
        command = [
            Path(sys.executable).with_name("hickfit"),
            "fit",
            "trials.csv",
            "--model",
            "max-minus-next",
        ]
        started = time.perf_counter()
        process = subprocess.Popen(
            [*command, "--set", FORMULA, "--out", "out"],
            cwd=folder,
            env=os.environ | {"HICKFIT_CACHE": folder},
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, report = time.perf_counter() - started, Path(folder) / "out/report.html"
        print(
            f"{name}: exit {status}, {seconds:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of processor "
            f"time, {usage.ru_maxrss / 2**20:.1f} GB, report {report.stat().st_size / 1e6:.1f} MB",
            flush=True,
        )
