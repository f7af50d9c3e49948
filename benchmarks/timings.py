"""Wall-clock times of every model and command, on simulated data, as docs/performance.md gives them.

    python benchmarks/timings.py [models | commands | large] [--only CASE ...] [--columns NAME ...]

Each time is of a process of its own, on all cores. The truth is drawn at random, and the fits have default
priors. A time is marked with ! if the command failed or its fit did not converge.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cases import CASES, laid_out, narrowed

from hickfit.fitting.hierarchy.regression import pinned
from hickfit.fitting.options import Sampler
from hickfit.fitting.recovery.experiments import FromPrior, Scenario
from hickfit.workflows import demo_trials

HICKFIT = Path(sys.executable).with_name("hickfit")
SMALL, USUAL, TENFOLD = (5, 64), (20, 200), (50, 800)  # participants, and trials for each
FIT = """from hickfit.fitting import fit, read_study
study = read_study("study.toml")
raise SystemExit(not fit(study.models["only"], study.trials).converged)"""
RUN = "run", "study.toml", "--out", "."
COLUMNS = {
    "cold": (SMALL, HICKFIT, *RUN),
    "warm": (SMALL, HICKFIT, "run", "study.toml", "--out", "again"),
    "python": (USUAL, sys.executable, "-c", FIT),
    "tenfold": (TENFOLD, HICKFIT, *RUN),
}
FORMULA = "emphasis + log(k) + (emphasis | participant)"


def timed(folder, *command, **environment):
    """A table's cell: seconds and peak memory. Each folder has its own cache of tables."""
    started = time.perf_counter()
    with (folder / "log").open("w") as log:
        variables = os.environ | {"HICKFIT_CACHE": str(folder)} | environment
        process = subprocess.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        print((folder / "log").read_text(), file=sys.stderr)
    return f"{seconds:.{int(seconds < 10)}f} s, {usage.ru_maxrss / 2**20:.1f} GB" + " !" * bool(status)


def write_study(parent, table, task, model):
    def lines(settings, prefix=""):
        for key, value in settings.items():
            if isinstance(value, dict):
                yield from lines(value, f"{prefix}{key}.")
            else:
                yield f"{prefix}{key} = {json.dumps(value)}\n"

    folder = Path(tempfile.mkdtemp(dir=parent))
    table.to_csv(folder / "trials.csv", index=False)
    settings = {"data": {"file": "trials.csv"}, "task": task, "models": {"only": model}}
    (folder / "study.toml").write_text("".join(lines(settings)))
    return folder


def simulated_study(parent, name, size):
    model, task, layout = CASES[name]
    ks = {"k": [2, 4, 8, 12]} if "k" in layout else {}
    design = laid_out(CASES[name], participants=size[0], trials=size[1], **ks)
    origin = FromPrior(pinned(narrowed(model, design.design), design))
    scenario = Scenario(design, {name: pinned(model, design)}, {name: origin}, Sampler(), seed=0)
    return write_study(
        parent, scenario.experiment(name, 0).trials.to_frame(), task.as_dict(), model.as_dict()
    )


def models(parent, only, columns):
    """`cold` has nothing compiled but what it shares with the rows above it, and `warm` repeats it."""
    fresh = {"NUMBA_CACHE_DIR": str(parent / "numba"), "PYTENSOR_FLAGS": f"base_compiledir={parent}/graphs"}
    for name in (name for name in CASES if name.startswith(only)):
        sizes = {COLUMNS[each][0] for each in columns}
        folders = {size: simulated_study(parent, name, size) for size in sizes}
        jobs = [(folders[size], *command) for size, *command in map(COLUMNS.get, columns)]
        yield name, *(timed(*job, **fresh if "cold" in columns else {}) for job in jobs)


def papers_study(parent, participants, blocks):
    model = {"kind": "max-minus-next", "threshold": FORMULA}
    return write_study(parent, demo_trials(participants, blocks=blocks)[0], {"kind": "bricks"}, model)


def large(parent):
    """One model on the 2009 paper's design and on ten times that, and then the commands that follow a run."""
    for participants, blocks in ((39, 8), (39, 80), (390, 8)):
        folder = papers_study(parent, participants, blocks)
        commands = [("check", "study.toml"), RUN, RUN, ("report", ".")]
        yield f"{participants} × {32 * blocks:,}", *(timed(folder, HICKFIT, *each) for each in commands)


def commands(parent):
    simulate = "simulate --model max-minus-next --set threshold=3 --k 2,4,8,12 --trials"
    for command in (
        "--help",
        "task --out task",
        f"{simulate} 2500 --out usual.csv",
        f"{simulate} 25000 --out tenfold.csv",
        "replicate --decisions 100000 --out tenth",
        "replicate --out whole",
        "demo --out demo",
        "run demo/study.toml --out demo",
        "report demo",
    ):
        yield f"`hickfit {command}`", timed(parent, HICKFIT, *command.split())


def main():
    tables = {"models": models, "commands": commands, "large": large}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "tables", nargs="*", choices=tables, metavar="TABLE", help="%(choices)s; all by default"
    )
    parser.add_argument("--only", nargs="+", default=[""], help="the starts of models' cases")
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=list(COLUMNS), help="of the models")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as parent:
        for table in options.tables or tables:
            arguments = (tuple(options.only), options.columns) if table == "models" else ()
            for row in tables[table](Path(parent), *arguments):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
