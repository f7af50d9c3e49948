"""The PyMC model, and its compiled log density.

Every number enters as data, sizes included. One compiled graph therefore serves every formula, design and
data set that shares a kernel, and PyTensor keeps it on disk.
"""

from collections.abc import Callable, Sequence
from threading import Lock
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.mode import NUMBA, Mode
from pytensor.compile.sharedvalue import shared as share
from pytensor.configdefaults import config
from pytensor.gradient import grad
from pytensor.graph.replace import graph_replace

from ...data.arrays import Floats
from ...models.likelihood import Likelihood
from ..hierarchy import transport
from ..hierarchy.priors import FAMILIES, Prior
from ..hierarchy.structure import Draws
from .guide import Guide
from .ops import KernelOp, ThreadedLinker

type Density = Callable[[Floats], tuple[float, Floats]]

_compiled: dict[tuple, tuple[Any, list[str]]] = {}
_compiling = Lock()  # a worker may fit on several threads, and PyTensor compiles on only one


def pymc_model(guide: Guide, likelihood: Likelihood) -> pm.Model:
    """The model that is sampled, with the posterior's named variables as deterministics."""
    structure = guide.structure
    model, draws, _ = _build(_data(guide, likelihood), guide, likelihood)
    with model:
        for name, value in structure.label(draws).items():
            model.add_coords(structure.named[name].coords)
            pm.Deterministic(name, value, dims=tuple(structure.named[name].coords))
    return model


def compile_density(guide: Guide, likelihood: Likelihood) -> Density:
    """The log posterior and its gradient at a point. Several threads may call it at once."""
    data = _data(guide, likelihood)
    key = likelihood.kernel, *((name, array.dtype, array.ndim) for name, array in data.items())
    # With fastmath, sums round differently when freshly compiled than when cached, and so would the draws.
    with _compiling, config.change_flags(numba__fastmath=False):
        if key not in _compiled:
            model, _, places = _build(data, guide, likelihood)
            point: Any = pt.dvector("point")
            parts = {model.rvs_to_values[variable]: point[place] for variable, place in places.items()}
            density = graph_replace(model.logp(), parts)
            mode = Mode(ThreadedLinker(), NUMBA.provided_optimizer)
            function = pm.compile([point], [density, grad(density, point)], mode=mode)
            _compiled[key] = (
                function.vm.jit_fn,
                [variable.name for variable in function.maker.fgraph.inputs[1:]],
            )
            for variable in model.data_vars:  # the graph is kept, so let go of this fit's tables
                variable.set_value(
                    np.empty((0,) * variable.ndim, variable.dtype) if variable.ndim else variable.get_value()
                )
        function, names = _compiled[key]
        arguments = [data[name] for name in names]
        function(guide.draw(np.random.default_rng(0), 1)[0], *arguments)  # the first call compiles
    return lambda point: function(point, *arguments)


def _data(guide: Guide, likelihood: Likelihood) -> dict[str, np.ndarray]:
    structure, (coefficients, sds, partials) = guide.structure, guide.splits
    data = {
        **_prior_data("coefficient", structure.coefficient_priors, 0),
        **_prior_data("sd", structure.sd_priors, coefficients),
        "partial_shape": structure.partial_shapes,
        "partial_place": np.arange(sds, partials),
        "z_place": partials + np.arange(structure.size - coefficients),
    }
    data |= {f"hierarchy_{name}": array for name, array in guide.arrays.items()}
    return data | {f"likelihood_{name}": array for name, array in likelihood.arrays.items()}


def _prior_data(role: str, priors: Sequence[Prior], start: int) -> dict[str, np.ndarray]:
    """For each family in use: its arguments, and the places of its variables in a point."""
    data, places = {}, []
    for family in [name for name in FAMILIES if any(prior.family == name for prior in priors)] or [
        "half_normal"
    ]:
        own = [at for at, prior in enumerate(priors) if prior.family == family]
        for index, argument in enumerate(FAMILIES[family].arguments):
            data[f"{role}_{family}_{argument}"] = np.array([priors[at].arguments[index] for at in own], float)
        data[f"{role}_{family}_place"] = start + np.array(own, np.int64)
        places += own
    return data | {f"{role}_order": np.argsort(np.array(places, np.int64))}


def _build(
    data: dict[str, np.ndarray], guide: Guide, likelihood: Likelihood
) -> tuple[pm.Model, Draws, dict[Any, Any]]:
    with pm.Model(check_bounds=False) as model:
        shared: dict[str, Any] = {name: share(array, name, borrow=True) for name, array in data.items()}
        for variable in shared.values():  # as pm.Data does, but without widening the tables to 64 bits
            model.register_data_var(variable)
        places = {}

        def vector(role: str) -> Any:
            parts = []
            for name, family in FAMILIES.items():
                if (stem := f"{role}_{name}") + "_place" in shared:
                    arguments = {argument: shared[f"{stem}_{argument}"] for argument in family.arguments}
                    parts.append(getattr(pm, family.pymc)(stem, **arguments))
                    places[parts[-1]] = shared[f"{stem}_place"]
            return parts[0] if len(parts) == 1 else pt.take(pt.concatenate(parts), shared[f"{role}_order"])

        coefficients, sd = vector("coefficient"), vector("sd")
        partial = pm.Beta("partial", shared["partial_shape"], shared["partial_shape"])
        z = pm.Normal("z", shape=shared["z_place"].shape)
        places |= {partial: shared["partial_place"], z: shared["z_place"]}
        hierarchy: Any = KernelOp(transport.forward, (2, 0, 1, 1), _hierarchy_slopes)
        values, correction, latent, correlation = hierarchy(
            coefficients, sd, partial, z, *(shared[f"hierarchy_{name}"] for name in guide.arrays)
        )
        score: Any = KernelOp(
            likelihood.kernel, (0, 2, 1), lambda inputs, outputs, slopes: [slopes[0] * outputs[1]]
        )
        pm.Potential("effects", correction)
        pm.Potential(
            "trials", score(values, *(shared[f"likelihood_{name}"] for name in likelihood.arrays))[0]
        )
    return model, Draws(latent, sd, correlation), places


def _hierarchy_slopes(inputs: Sequence[Any], outputs: Sequence[Any], slopes: Sequence[Any]) -> Any:
    return KernelOp(transport.backward, (1, 1, 1, 1))(slopes[0], slopes[1], outputs[0], outputs[2], *inputs)
