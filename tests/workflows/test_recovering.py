"""`recover` and `plan` as a user runs them, and the same work on other processes and on Dask."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from support import small_experiment

from hickfit.fitting import execution
from hickfit.fitting.recovery import repeats
from hickfit.fitting.sampling import refining
from hickfit.models.visible import simulated
from hickfit.workflows import plan, recover, recovering, run, running
from hickfit.workflows.cli import main

COMMON = """kind = "max-minus-next"
impatience = 0
noise = 0.5
lag = 0.45
lag_spread = 0.3
priors.threshold.sd = "lognormal(-1.6, 0.3)"
"""
STUDY = f"""title = "A <b>small</b> study"
[data]
file = "trials.csv"
[task]
kind = "bricks"
[models.careful]
threshold = "emphasis + (1 | participant)"
{COMMON}[models."=flat"]
{COMMON}"""
RECOVER = ["recover", "study.toml", "--out", "out", "--repeats", "2", "--cores", "1"]
TIMED = ["seconds", "fit_seconds", "chain_seconds"]


def lay_out(folder, streams=True):
    small_experiment(participants=4, repeats=10, streams=streams)[0].to_csv(
        folder / "trials.csv", index=False
    )
    (folder / "study.toml").write_text(STUDY)


def assert_same(first, second):
    for name, table in first.items():
        untimed = (each.drop(columns=TIMED, errors="ignore") for each in (table, second[name]))
        pd.testing.assert_frame_equal(*untimed, check_exact=True)


@pytest.fixture(scope="module")
def recovered(tmp_path_factory):
    lay_out(folder := tmp_path_factory.mktemp("recovery"))
    return recover(folder / "study.toml", folder / "out", repeats=2, cores=1)


@pytest.fixture
def again(recovered, tmp_path, monkeypatch):
    """A copy of the finished folder to work in, and no wait for figures."""
    shutil.copytree(recovered.report.parents[1], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(recovering, "recovery_files", lambda findings: {})
    return partial(recover, "study.toml", "out", repeats=2, cores=1)


def test_recover_finds_what_the_design_can_and_cannot_measure(recovered):
    tables, page = recovered.tables, recovered.report.read_text(encoding="utf-8")
    clear = tables["confusion"].set_index(["model", "chosen"])["clear"]
    assert (clear["careful", "careful"], clear["=flat", "careful"]) == (2, 0)
    careful = (
        tables["recovery"].query("model == 'careful' and level == '(group)'").set_index(["parameter", "term"])
    )
    effect = careful.loc["threshold", "emphasis[speed]"]
    assert effect["true"] == pytest.approx(-0.5, abs=0.15) and effect["rmse"] < 0.12 and effect["measured"]
    assert "cannot measure SD of threshold by participant" in " ".join(recovered.verdicts)
    assert "<b>" not in page and "Every experiment here is simulated" in page
    assert (
        pd.read_csv(recovered.report.parent / "tables/fits.csv")["fitted"].tolist()
        == ["careful", "'=flat"] * 4
    )


def test_a_stopped_job_resumes_and_redoes_only_what_is_missing(recovered, again):
    lost, damaged, *others = sorted(Path("out/repeats").glob("*-[12].json"))
    lost.unlink()
    damaged.write_text(damaged.read_text().replace("true", "1234", 1))
    before = [each.stat().st_mtime_ns for each in others]
    assert_same(recovered.tables, again().tables)
    assert [each.stat().st_mtime_ns for each in others] == before


def test_results_do_not_depend_on_the_workers(recovered, again):
    shutil.rmtree("out/repeats")
    assert_same(recovered.tables, again(cores=2).tables)


def test_fits_that_fail_or_do_not_converge_are_counted_and_shown(tmp_path, monkeypatch, capsys):
    def fragile(resources, model, trials, name, *rest, fit=repeats.fit_with):
        return fit(resources, model, trials, name, *rest) if name == "careful" else 1 / 0

    lay_out(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(repeats, "fit_with", fragile)
    Path("study.toml").write_text(STUDY + "[sampler]\nchains = 2\ndraws = 50\nmax_draws = 50")
    assert main([*RECOVER, "--calibrate"]) == 3
    assert "0 of 8 fits converged" in capsys.readouterr().out
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "ZeroDivisionError" in page and "effective sample size" in page and "(a fit failed)" in page
    assert set(pd.read_csv("out/tables/recovery.csv")["not_converged"]) == {2}


def test_only_the_true_model_may_ask_for_more_streams(tmp_path, monkeypatch):
    streams = {}

    def noted(resources, model, trials, name, *rest, fit=repeats.fit_with):
        fitted = fit(resources, model, trials, name, *rest)
        streams.setdefault(name, []).append(fitted.fit.plan["streams"])
        return fitted

    lay_out(tmp_path, streams=False)
    monkeypatch.setattr(repeats, "fit_with", noted)
    monkeypatch.setattr(refining, "MOST_SHIFT", 1e-9)  # so that every table seems too noisy
    monkeypatch.setattr(simulated, "MOST_STREAMS", 2**17)
    monkeypatch.setattr(recovering, "recovery_files", lambda findings: {})
    recover(tmp_path / "study.toml", tmp_path / "out", repeats=1, prior=True, cores=1)
    assert streams == {"careful": [2**17, 2**16], "=flat": [2**16, 2**17]}


def test_commands_do_not_replace_each_others_reports(again, capsys):
    before = Path("out/report.html").read_bytes()
    for command in (
        ["run", "study.toml", "--out", "out"],
        ["plan", "study.toml", "--out", "out"],
        ["report", "out"],
        ["replicate", "--out", "out"],
    ):
        assert main(command) == 2
        assert "holds the results of hickfit recover" in capsys.readouterr().err
    assert Path("out/report.html").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--repeats", "0"], "repeats must be"),
        (["--models", "carefull"], "Did you mean 'careful'"),
        (["--fits", "nowhere"], "has no fit of 'careful'"),
        (["--fits", "out", "--prior"], "cannot go with"),
    ],
)
def test_bad_input_exits_with_2(again, capsys, arguments, message):
    assert main(["recover", "study.toml", "--out", "other", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_fits_of_another_model_are_refused(again, capsys):
    Path("study.toml").write_text(STUDY.replace("0.45", "0.5"))
    assert main(["recover", "study.toml", "--out", "other", "--fits", "out"]) == 2
    assert "another model or other trials" in capsys.readouterr().err


def test_plan_needs_no_data_and_more_trials_do_better(tmp_path):
    assume = """[plan]
within = { emphasis = ["accuracy", "speed"] }
[plan.assume.careful]
threshold = { typical = 3, emphasis = -0.5, sd = 0.2 }
lapse = 0.01
[plan.assume."=flat"]
threshold = { typical = 3, sd = 0.2 }
"""
    (tmp_path / "study.toml").write_text(STUDY + assume)
    grid = {"participants": 3, "trials": [4, 64], "k": [2, 4], "streams": True}
    planned = plan(tmp_path / "study.toml", tmp_path / "out", repeats=1, cores=1, **grid)
    few, many = planned.tables["precision"].query("term == 'emphasis[speed]'").to_dict("records")
    assert few["true"] == pytest.approx(-0.5)
    assert 2.5 < few["sd"] / many["sd"] < 6  # sixteen times the trials
    assert planned.tables["choice"].query("model == 'careful' and trials == 64")["clear"].item() == 1
    assert "too rough to plan on" in planned.verdicts[0]
    assert "“=flat” were drawn from the priors" in planned.verdicts[-1]
    assert "--trials 4,64 --k 2,4 --streams yes" in planned.report.read_text(encoding="utf-8")


def test_plan_takes_its_truth_from_a_pilot(again):
    options = {"participants": 6, "trials": 8, "models": ["careful"], "repeats": 1, "cores": 1}
    precision = plan("study.toml", "planned", fits="out", **options).tables["precision"]
    assert precision.query("term == 'emphasis[speed]'")["true"].item() == pytest.approx(-0.5, abs=0.15)


def test_a_local_worker_that_dies_stops_the_job_with_a_message():
    with execution.executor(2) as workers, pytest.raises(ChildProcessError, match="a worker died"):
        list(workers.each({"fatal": partial(os._exit, 1)}))


def test_a_scheduler_that_does_not_answer_is_refused(again, capsys, monkeypatch):
    monkeypatch.setattr(execution, "CONNECT_SECONDS", 0.3)
    with socket.socket() as own:  # bound, so that nothing else can be there, and not listening
        own.bind(("127.0.0.1", 0))
        assert main([*RECOVER, "--scheduler", f"tcp://127.0.0.1:{own.getsockname()[1]}"]) == 2
    assert "cannot reach a Dask scheduler" in capsys.readouterr().err


@pytest.fixture
def cluster(tmp_path):
    """Two worker processes on loopback, each with a cache of tables of its own."""
    from distributed import Nanny, Scheduler, SpecCluster

    def worker(name):
        options = {"env": {"HICKFIT_CACHE": str(tmp_path / name)}, "nthreads": 1, "memory_limit": 0}
        return {"cls": Nanny, "options": options | {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}}

    scheduler = {
        "cls": Scheduler,
        "options": {"host": "127.0.0.1", "port": 0, "dashboard_address": "127.0.0.1:0"},
    }
    with SpecCluster({name: worker(name) for name in ("first", "second")}, scheduler) as started:
        yield started


@pytest.mark.slow
def test_dask_gives_the_same_results_though_a_worker_is_killed(cluster, tmp_path, monkeypatch):
    lay_out(tmp_path, streams=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(running, "report_files", lambda results: {})
    shared = {"repeats": 4, "fits": "here", "cores": 1}
    here = run("study.toml", "here", cores=1)
    there = run("study.toml", "there", cores=1, scheduler=cluster.scheduler_address)
    assert all(there.fits[name].posterior.equals(fit.posterior) for name, fit in here.fits.items())
    assert_same(here.tables, there.tables)

    expected, victim = recover("study.toml", "alone", **shared), cluster.workers["first"]
    with ThreadPoolExecutor(1) as thread:
        job = thread.submit(recover, "study.toml", "spread", scheduler=cluster.scheduler_address, **shared)
        while not (
            list(Path("spread/repeats").glob("*-1.json"))
            and cluster.scheduler.workers[victim.worker_address].processing
        ):
            assert not job.done(), job.result()
            time.sleep(0.05)
        os.kill(killed := victim.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        assert len(list(Path("spread/repeats").glob("*-[1-4].json"))) < 8
        assert_same(expected.tables, job.result().tables)
    assert victim.pid != killed
    assert all(list((tmp_path / name / "tables").glob("*.npz")) for name in ("first", "second"))
    assert expected.tables["fits"]["shared_table"].mean() > 0.5


@pytest.mark.slow
def test_a_rule_of_ones_own_reaches_other_processes(tmp_path):
    lay_out(tmp_path)
    (tmp_path / "study.toml").write_text(STUDY.replace("max-minus-next", "own"))
    (tmp_path / "rules.py").write_text(
        "from hickfit.models import StoppingRule\n"
        "class Own(StoppingRule):\n    kind = 'own'\n"
        "    statistic = staticmethod(lambda heights, step: heights[0] - heights[-1])\n"
    )
    options = {"prior": True, "repeats": 2, "models": ["careful"], "rules": tmp_path / "rules.py"}
    one, two = (recover(tmp_path / "study.toml", tmp_path / str(n), cores=n, **options) for n in (1, 2))
    assert not one.tables["fits"]["failed"].any()
    assert_same(one.tables, two.tables)


@pytest.mark.slow
def test_a_right_likelihood_is_calibrated_and_a_wrong_one_is_not(tmp_path):
    script = Path(__file__).resolve().parents[2] / "benchmarks/calibration.py"
    command = [sys.executable, script, "max-minus-next, stream", "wrong", "--out", tmp_path]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    assert "FAILS calibration" in (tmp_path / "wrong/report.html").read_text(encoding="utf-8")
