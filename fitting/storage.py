"""A fit as one netCDF file of arrays and JSON, with nothing that could run. See docs/results.md."""

import io
import json
from collections.abc import Mapping
from dataclasses import asdict, fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..data import Design, InputError, Trials
from ..data.streams import Streams
from ..data.tasks import task_from_dict
from ..data.trials import Source
from ..models import Model
from ..models.base import model_from_dict
from .convergence import Diagnostics
from .disk import atomically, digest
from .fits import Fit
from .options import Sampler

FORMAT = 1
ASSESSMENT = "assessment"  # the group, and the key in a fit's memo, of its cross-validation


def save_fit(fit: Fit, path: str | Path) -> None:
    """Write a fit whole or not at all. Raises OSError if the disk is full."""
    with atomically(Path(path)) as temporary:
        temporary.write_bytes(fit_bytes(fit))


def fit_bytes(fit: Fit) -> bytes:
    """HDF5 can crash on a full disk, so the file is made in memory."""
    data, about_trials = _pack(fit.trials)
    coding = {
        name: {
            "terms": regression.columns.names,
            "centres": regression.centre.tolist(),
            "levels": {
                text: variable.levels for text, variable in regression.variables.items() if variable.levels
            },
        }
        for name, regression in fit.structure.regressions.items()
    }
    about = {
        "format": FORMAT,
        "key": fit_key(fit.name, fit.model, fit.trials, fit.sampler, fit.seed),
        "model": fit.model.as_dict(),
        "definition": digest(fit.model.definition()),
        "coding": coding,
        "trials": about_trials,
        "diagnostics": asdict(fit.diagnostics),
        "sampler": fit.sampler.model_dump(),
        **{
            key: getattr(fit, key)
            for key in ("name", "scores", "plan", "seed", "seconds", "versions", "study")
        },
    }
    groups = {"posterior": fit.posterior, "sample_stats": fit.sample_stats, "constant_data": data}
    if ASSESSMENT in fit.memo:
        groups[ASSESSMENT] = fit.memo[ASSESSMENT]
    tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs={"hickfit": json.dumps(about)}), **groups})
    checked = {
        f"/{group}": {name: {"fletcher32": True} for name in each.data_vars if each[name].size}
        for group, each in groups.items()
    }
    return bytes(tree.to_netcdf(engine="h5netcdf", encoding=checked))


def load_fit(path: str | Path) -> Fit:
    """Open a stored fit. A fit of your own rule needs that rule's class to be defined first."""
    about, groups = _open(Path(path))
    try:
        model = model_from_dict(about["model"])
        if digest(model.definition()) != about["definition"]:
            raise InputError(f"the rule '{model.kind}' has changed since this fit was made. Fit it again.")
        return Fit(
            model=model,
            trials=_unpack(groups["constant_data"], about["trials"]),
            posterior=groups["posterior"],
            sample_stats=groups["sample_stats"],
            diagnostics=Diagnostics(**about["diagnostics"]),
            sampler=Sampler(**about["sampler"]),
            memo={ASSESSMENT: groups[ASSESSMENT]} if ASSESSMENT in groups else {},
            **{key: about[key] for key in ("name", "scores", "plan", "seed", "seconds", "versions", "study")},
        )
    except InputError as error:
        raise InputError(*(f"{path}: {problem}" for problem in error.problems)) from None
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise InputError(f"{path} is damaged ({error!r}). Fit the model again.") from None


def load_if_current(path: Path, key: str) -> Fit | None:
    """The stored fit, if it is whole and was made from the inputs that `key` stands for."""
    try:
        return load_fit(path) if _open(path)[0].get("key") == key else None
    except InputError:
        return None


def fit_key(name: str, model: Model, trials: Trials, sampler: Sampler, seed: int) -> str:
    """A hash of everything that decides a fit. `model` must have its defaults written out."""
    data, about = _pack(trials)
    arrays = {str(key): digest(array.to_numpy().tobytes().hex()) for key, array in data.items()}
    return digest(
        [
            version("hickfit"),
            name,
            model.as_dict(),
            model.definition(),
            sampler.model_dump(),
            seed,
            about,
            arrays,
        ]
    )


def _open(path: Path) -> tuple[dict[str, Any], dict[str, xr.Dataset]]:
    try:
        with xr.open_datatree(io.BytesIO(path.read_bytes()), engine="h5netcdf") as tree:
            about = json.loads(tree.attrs["hickfit"])
            groups = {
                name: child.to_dataset().load().drop_encoding() for name, child in tree.children.items()
            }
        newer = about["format"] > FORMAT
    except FileNotFoundError:
        raise InputError(f"there is no file '{path}'.") from None
    except (OSError, KeyError, ValueError, TypeError, RuntimeError):
        raise InputError(
            f"{path} is damaged, or is not a fit that hickfit stored. Fit the model again."
        ) from None
    if newer:
        raise InputError(f"{path} has format {about['format']}, from a newer hickfit. Upgrade to open it.")
    return about, groups


def _pack(trials: Trials) -> tuple[xr.Dataset, dict[str, Any]]:
    design = trials.design
    arrays = {name: getattr(trials, name) for name in ("rt", "choice", "correct", "error")} | {
        "row": trials.ids
    }
    arrays |= {name: getattr(design, name) for name in ("target", "deadline", "stimulus")}
    variables: dict[str, Any] = {
        name: ("trial", array) for name, array in arrays.items() if array is not None
    }
    if design.offered is not None:
        variables["offered"] = ("trial", "position"), design.offered
    if design.streams is not None:
        variables |= {
            "stream_steps": ("step", design.streams.steps),
            "stream_lengths": ("trial", design.streams.lengths),
        }
    columns = []
    for at, (name, column) in enumerate(design.table.items()):
        ordered, levels = isinstance(column.dtype, pd.CategoricalDtype), None
        if pd.api.types.is_numeric_dtype(column):
            values = (
                column.to_numpy()
                if isinstance(column.dtype, np.dtype)
                else column.to_numpy(float, na_value=np.nan)
            )
        else:
            factor = pd.Categorical(column)
            values, levels = factor.codes, [str(level) for level in factor.categories]
        variables[f"column_{at}"] = "trial", values
        columns.append({"name": name, "levels": levels, "ordered": ordered})
    about = {
        "task": design.task.as_dict(),
        "columns": columns,
        "source": {each.name: getattr(trials.source, each.name) for each in fields(Source) if each.compare},
        **{name: getattr(design, name) for name in ("lapse_window", "labels", "rt_range", "self_paced")},
    }
    return xr.Dataset(variables), about


def _unpack(data: xr.Dataset, about: Mapping[str, Any]) -> Trials:
    arrays: dict[Any, Any] = {name: np.array(array) for name, array in data.items()}
    table = {}
    for at, column in enumerate(about["columns"]):
        values = arrays[f"column_{at}"]
        if column["levels"] is not None:
            values = pd.Series(pd.Categorical.from_codes(values, column["levels"]))
            values = values if column["ordered"] else values.astype("str")
        table[column["name"]] = values
    design = Design(
        task_from_dict(about["task"]),
        pd.DataFrame(table),
        arrays["target"],
        arrays["deadline"],
        about["lapse_window"],
        tuple(about["labels"]),
        arrays.get("offered"),
        arrays.get("stimulus"),
        Streams(arrays["stream_steps"], arrays["stream_lengths"]) if "stream_steps" in arrays else None,
        (about["rt_range"][0], about["rt_range"][1]),
        about["self_paced"],
    )
    responses = (arrays[name] for name in ("rt", "choice", "correct"))
    return Trials(
        design, *responses, error=arrays.get("error"), row=arrays["row"], source=Source(**about["source"])
    )
