"""The examples and the manual run, and the wheel holds the source and nothing else."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from hickfit.workflows import check, demo_trials

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = ("data", "models", "fitting", "reports", "workflows")


@pytest.mark.parametrize(
    ("name", "printed"),
    [("fit_one_model", ", converged>"), ("compare_models", "0  heuristic"), ("predictive_check", "outside")],
)
def test_examples_run_without_warnings(name, printed, tmp_path):
    process = subprocess.run(
        [sys.executable, ROOT / f"examples/{name}.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (process.returncode, process.stderr) == (0, "")
    assert printed in process.stdout


def test_the_wheel_holds_exactly_the_tracked_source(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    tracked = subprocess.run(
        ["git", "ls-files"], cwd=ROOT, capture_output=True, text=True, check=True
    ).stdout.splitlines()
    for name in tracked:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / "data/trials.csv").write_text("a user's own data, which must not ship")
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation"],
        cwd=tmp_path,
        capture_output=True,
        check=True,
    )
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        shipped = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert shipped == {f"hickfit/{name}" for name in tracked if name.split("/")[0] in FOLDERS}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["docs/python.md", "docs/models.md"])
def test_the_manuals_python_runs(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    process = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    assert process.stdout


def test_the_manuals_study_file_checks(tmp_path):
    table = demo_trials(participants=3)[0].rename(columns={"participant": "subject"})
    table.assign(rt=1000 * table["rt"]).to_csv(tmp_path / "trials.csv", index=False)
    (tmp_path / "study.toml").write_text(blocks("docs/study-file.md", "toml")[0], encoding="utf-8")
    assert "Intercept ~ normal(-3.5, 1)" in check(tmp_path / "study.toml")
