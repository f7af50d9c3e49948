import subprocess
import sys

import numba
import numpy as np
import pytest
from scipy import special, stats

from hickfit.models.geometric.gamma import log_tail
from hickfit.models.kernels.lanes import WIDTH, load, store
from hickfit.models.kernels.random import uniform
from hickfit.models.kernels.special import exp, log, normal


@numba.njit
def apply_all(x, positive):
    results = np.empty((4, len(x)))
    for at in range(0, len(x), WIDTH):
        below, density = normal(load(x, at))
        for row, value in enumerate((exp(load(x, at)), log(load(positive, at)), below, density)):
            store(results, row * len(x) + at, value)
    return results


def test_elementary_functions():
    x, positive = np.linspace(-19, 19, 8000), np.geomspace(1e-200, 1e200, 8000)
    expected = np.exp(x), np.log(positive), stats.norm.cdf(x), stats.norm.pdf(x)
    np.testing.assert_allclose(apply_all(x, positive), expected, rtol=1e-11)


@numba.njit
def tails(shape, x, log_kernel):
    results = np.empty(len(x))
    for at in range(0, len(x), WIDTH):
        store(results, at, log_tail(shape, load(x, at), load(log_kernel, at)))
    return results


@pytest.mark.parametrize("shape", [0.05, 0.7, 1, 3.3, 40, 900])
def test_gamma_tail(shape):
    x = np.geomspace(1e-6, 2 * shape + 300, 800)
    found = tails(float(shape), x, shape * np.log(x) - x - special.gammaln(shape))
    np.testing.assert_allclose(found, np.log(special.gammaincc(shape, x)), rtol=1e-9, atol=1e-8)


def test_counters_give_independent_uniform_draws():
    draws = np.array([[uniform(key, counter) for counter in range(200)] for key in range(10**9, 10**9 + 200)])
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 1e-3
    assert abs(np.corrcoef(draws[:, 1:].ravel(), draws[:, :-1].ravel())[0, 1]) < 0.02


def test_an_edit_to_a_callee_in_another_file_is_not_served_stale_code(tmp_path):
    """Through both caches: numba's, and PyTensor's of the graph that calls the kernel."""
    package = tmp_path / "toy"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "outer.py").write_text(
        "from hickfit.models.kernels.compiling import kernel\nfrom .inner import factor\n"
        "@kernel\ndef scaled(x):\n    return x.sum() * factor(), x\n"
    )
    program = (
        "import numpy, pytensor, pytensor.tensor as pt\nfrom toy.outer import scaled\n"
        "from hickfit.fitting.sampling.ops import KernelOp\nx = pt.dvector()\n"
        "print(pytensor.function([x], KernelOp(scaled, (0, 1))(x)[0], mode='NUMBA')(numpy.ones(1)))"
    )
    for factor in (2.0, 3.0):
        (package / "inner.py").write_text(
            "from hickfit.models.kernels.compiling import inlined\n@inlined\ndef factor():\n    return "
            f"{factor}\n"
        )
        finished = subprocess.run(
            [sys.executable, "-B", "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True
        )
        assert float(finished.stdout) == factor
