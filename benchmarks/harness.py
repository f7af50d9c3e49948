"""Running one side of a benchmark as a whole process on one core."""

import json
import os
import subprocess
import sys
import time

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)


def run_side(script, *arguments, python=sys.executable):
    """The JSON on the script's last line, with the process's wall time as `seconds`."""

    def pin():
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    started = time.perf_counter()
    finished = subprocess.run(
        [python, script, *map(str, arguments)],
        env=os.environ | ONE_THREAD,
        preexec_fn=pin if hasattr(os, "sched_setaffinity") else None,
        capture_output=True,
        text=True,
    )
    seconds = time.perf_counter() - started
    if finished.returncode:
        sys.exit(finished.stderr)
    return json.loads(finished.stdout.splitlines()[-1]) | {"seconds": round(seconds, 1)}
