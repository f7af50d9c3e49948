"""The commands, as a user runs them."""

import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from support import small_experiment

from hickfit.workflows import running, stored_fits
from hickfit.workflows.cli import main

pytestmark = pytest.mark.xdist_group("commands")
ROOT = Path(__file__).resolve().parents[2]
STUDY = """title = "A <b>small</b> study"
[data]
file = "trials.csv"
[task]
kind = "bricks"
[models.careful]
kind = "max-minus-next"
threshold = "emphasis + (1 | participant)"
impatience = 0
[models.flat]
kind = "max-minus-next"
impatience = 0
[contrasts.care]
parameter = "threshold"
of = { emphasis = "accuracy" }
minus = { emphasis = "speed" }
"""
RUN = ["run", "study.toml", "--out", "out"]
COMMAND = [sys.executable, "-c", "import sys; from hickfit.workflows.cli import main; sys.exit(main())"]


def lay_out(folder):
    frame = small_experiment(participants=4)[0]
    frame["participant"] = frame["participant"].replace({"p1": "=cmd()", "p2": "<script>$x^", "p3": "007"})
    frame.to_csv(folder / "trials.csv", index=False)
    (folder / "study.toml").write_text(STUDY)


@pytest.fixture(scope="module")
def finished_once(tmp_path_factory):
    lay_out(folder := tmp_path_factory.mktemp("study"))
    process = subprocess.run([*COMMAND, *RUN], cwd=folder, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "Warning" not in process.stderr
    return folder


@pytest.fixture
def finished(finished_once, tmp_path, monkeypatch):
    shutil.copytree(finished_once, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "out"


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    lay_out(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def without_report(monkeypatch):
    """For tests of fitting and reuse, which need not wait for figures."""
    monkeypatch.setattr(running, "report_files", lambda results: {})


def edit(path, old, new):
    Path(path).write_text(Path(path).read_text(encoding="utf-8").replace(old, new, 1), encoding="utf-8")


def test_the_folder_has_the_promised_tables(finished):
    promised = {
        "comparison": "model elpd se elpd_diff dse weight",
        "diagnostics": "model converged r_hat_max ess_bulk_min divergences seconds",
        "group": "model parameter term mean sd lower upper r_hat ess_bulk",
        "participants": "model participant parameter emphasis mean sd lower upper",
        "contrasts": "model contrast parameter",
    }
    for name, columns in promised.items():
        table = pd.read_csv(finished / f"tables/{name}.csv")
        assert list(table.columns)[: len(columns.split())] == columns.split()
        assert table["model"][0] == "careful"
        assert table["simulated"].all()
    assert (
        {path.stem for path in finished.glob("figures/*.svg")}
        == {path.stem for path in finished.glob("figures/*.pdf")}
        != set()
    )


def test_labels_stay_text(finished):
    people = set(pd.read_csv(finished / "tables/participants.csv", dtype=str)["participant"])
    assert people == {"'=cmd()", "<script>$x^", "007", "p4"}
    page = (finished / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "<b>" not in page
    assert "&lt;script&gt;$x^" in page


def test_the_page_works_offline_and_on_a_phone(finished):
    from playwright.sync_api import sync_playwright

    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": 390, "height": 800}
        )
        complaints, requests = [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := (finished / "report.html").as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.evaluate(
            "document.images.length > 20 && [...document.images].every(each => each.naturalWidth && each.alt)"
        )
    assert not complaints
    assert [each for each in requests if not each.startswith("data:")] == [address]


def test_report_rebuilds_the_same_page_from_the_fits_alone(finished):
    page = (finished / "report.html").read_bytes()
    for name in ("trials.csv", "study.toml", "out/report.html"):
        Path(name).unlink()
    assert main(["report", "out"]) == 0
    assert (finished / "report.html").read_bytes() == page


@pytest.mark.parametrize(
    ("change", "reused"),
    [
        (lambda: edit("study.toml", "small", "tiny"), ["careful", "flat"]),
        (lambda: edit("study.toml", "impatience = 0", "impatience = 0.01"), ["flat"]),
        (
            lambda: edit(
                "study.toml",
                "[models.flat]",
                '[models.careful.priors]\nlag.sd = "half_normal(0.2)"\n[models.flat]',
            ),
            ["flat"],
        ),
        (lambda: edit("study.toml", "[task]", "[sampler]\ntune = 210\n[task]"), []),
        (lambda: edit("trials.csv", "speed", "accuracy"), []),
        (lambda: Path("out/fits/flat.nc").write_bytes(b"damaged"), ["careful"]),
    ],
    ids=["title", "model", "prior", "sampler", "data", "damage"],
)
def test_a_fit_is_reused_only_if_nothing_that_decides_it_changed(
    finished, without_report, capsys, change, reused
):
    change()
    assert main(RUN) == 0
    assert [
        line.partition(":")[0] for line in capsys.readouterr().err.splitlines() if "reused" in line
    ] == reused


@pytest.mark.parametrize(
    ("change", "rewritten"),
    [
        (lambda: None, False),
        (lambda: Path("out/tables/group.csv").unlink(), True),
        (lambda: edit("study.toml", "small", "tiny"), True),
    ],
)
def test_a_report_is_written_again_only_if_it_would_differ(
    finished, without_report, capsys, change, rewritten
):
    change()
    assert main(["run", "study.toml", "--out", "out"]) == 0
    printed = capsys.readouterr()
    assert ("writing the report" in printed.err) == rewritten
    assert "“careful” predicts best" in printed.out


@pytest.mark.parametrize("name", ["report.html", "tables/group.csv", "tables/gains.csv"])
def test_the_users_own_files_are_never_overwritten(finished, capsys, name):
    (finished / name).write_text("mine")
    assert main(RUN) == 2
    assert name in capsys.readouterr().err
    assert (finished / name).read_text() == "mine"


def test_check_does_not_overwrite_the_data(fresh):
    before = Path("trials.csv").read_bytes()
    assert main(["check", "study.toml", "--out", "trials.csv"]) == 2
    assert Path("trials.csv").read_bytes() == before
    assert main(["check", "study.toml", "--out", "understood.csv"]) == 0
    assert pd.read_csv("understood.csv")["rt"].to_numpy() == pytest.approx(
        pd.read_csv("trials.csv")["rt"].to_numpy()
    )


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_a_stopped_run_keeps_its_finished_fits(fresh, without_report, capsys, how):
    edit("study.toml", "[task]", "[sampler]\ndraws = 3000\n[task]")
    # A shell's background jobs ignore Ctrl-C, and so would their children.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen([*COMMAND, *RUN], stderr=subprocess.PIPE, text=True, preexec_fn=listen) as process:
        assert process.stderr.readline().startswith("careful: converged")
        time.sleep(1)
        process.send_signal(getattr(signal, how))
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == (130 if how == "SIGINT" else -9)
    assert main(RUN) == 0
    assert "careful: converged, reused" in capsys.readouterr().err


def test_a_full_disk_leaves_the_old_fit_whole(finished, monkeypatch, capsys):
    before, write = (finished / "fits/careful.nc").read_bytes(), Path.write_bytes

    def fill_up(path, content):
        write(path, content[:100])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    assert main([*RUN, "--seed", "1"]) == 2
    assert "No space left" in capsys.readouterr().err
    assert (finished / "fits/careful.nc").read_bytes() == before
    assert sorted(path.name for path in (finished / "fits").iterdir()) == ["careful.nc", "flat.nc"]


def test_one_failed_model_does_not_lose_the_others(finished, monkeypatch):
    (finished / "fits/careful.nc").unlink()
    monkeypatch.setattr(stored_fits, "fit", lambda *arguments, **options: 1 / 0)
    assert main(RUN) == 3
    assert pd.read_csv(finished / "tables/diagnostics.csv").set_index("model")["converged"].to_dict() == {
        "flat": True,
        "careful": False,
    }
    assert "could not be fitted" in (finished / "report.html").read_text(encoding="utf-8")


def test_no_winner_is_declared_from_unconverged_fits(fresh, capsys):
    edit("study.toml", "[task]", "[sampler]\nchains = 2\ndraws = 50\nmax_draws = 50\n[task]")
    assert main(RUN) == 3
    assert "No winner" in capsys.readouterr().out
    assert "“careful” predicts best" not in Path("out/report.html").read_text(encoding="utf-8")


def test_two_runs_can_share_a_cold_cache(fresh):
    Path("study.toml").write_text(
        STUDY.partition("[models.flat]")[0] + 'likelihood = "simulated"\nnoise = 0.5\n'
    )
    environment = os.environ | {"HICKFIT_CACHE": str(fresh / "cache")}
    processes = [
        subprocess.Popen([*COMMAND, "run", "study.toml", "--out", out], env=environment) for out in "ab"
    ]
    assert [process.wait() for process in processes] == [0, 0]
    assert Path("a/tables/group.csv").read_bytes() == Path("b/tables/group.csv").read_bytes()


def test_check_lists_every_problem_without_loading_pymc(fresh):
    for old, new in (
        ("emphasis +", "emphsis +"),
        ("[models.flat]", "[models.flat]\nlapze = 0"),
        ("title", "titel"),
    ):
        edit("study.toml", old, new)
    program = (
        "import sys; from hickfit.workflows.cli import main; print(main(['check', 'study.toml']), 'pymc' "
        "in sys.modules)"
    )
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert process.stdout.split() == ["2", "False"]
    assert all(f"Did you mean '{word}'" in process.stderr for word in ("emphasis", "lapse", "title"))


def test_check_shows_how_often_the_leader_was_chosen(fresh, capsys):
    def leader_chosen():
        assert main(["check", "study.toml"]) == 0
        return float(
            next(
                line for line in capsys.readouterr().out.splitlines() if line.startswith(" accuracy")
            ).split()[5]
        )

    sound, frame = leader_chosen(), pd.read_csv("trials.csv", dtype=str).fillna("")
    frame.assign(stream=[" ".join(step[::-1] for step in each.split()) for each in frame["stream"]]).to_csv(
        "trials.csv", index=False
    )
    assert sound > 0.9 > 0.2 > leader_chosen()


def test_simulate_then_fit_a_rule_of_ones_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = ["--model", "max-minus-median", "--rules", str(ROOT / "examples/own_rule.py")]
    values = [f"--set={each}" for each in ("threshold=4", "noise=0.5", "lag=0.4", "lag_spread=0.3")]
    assert (
        main(["simulate", *own, *values, "--k", "3,6", "--trials", "200", "--streams", "--out", "sim.csv"])
        == 0
    )
    assert list(pd.read_csv("sim.csv").columns)[:6] == ["k", "rt", "steps", "choice", "target", "correct"]
    assert (
        main(["fit", "sim.csv", *own, "--model", "max-minus-next", "--set", "impatience=0", "--out", "out"])
        == 0
    )
    assert pd.read_csv("out/tables/comparison.csv")["model"][0] == "max-minus-median"
    assert pd.read_csv("out/tables/conditions.csv")["mean"][0] == pytest.approx(4, abs=0.25)


@pytest.mark.parametrize(
    "arguments",
    [
        "run missing.toml --out out",
        "run study.toml",
        "run study.toml --out out --cores 0",
        "run study.toml --out trials.csv",
        "run trials.csv --out out",
        "report nowhere",
        "fit trials.csv --model vague --task tokens --out out",
        "simulate --model known --k 2 --trials 5 --out x.csv",
        "simulate --model known --set criterion=0.8 --k 40 --trials 5 --out x.csv",
        "simulate --model known --set criterion=0.8 --k two --trials 5 --out x.csv",
        "simulate --model nonsense --k 2 --trials 5 --out x.csv",
    ],
)
def test_bad_input_exits_with_2_and_a_message(fresh, capsys, arguments):
    assert main(arguments.split()) == 2
    assert capsys.readouterr().err.strip()
