"""From the sampler's coordinates to every cell's parameters, and back for the gradient.

Well measured effects sample best centred and weakly measured ones non-centred, and one model has both. So the
sampler works on z, each level's deviation from its approximate conditional posterior. With L Lᵀ the effects'
covariance and exp(−½ uᵀHu + aᵀu) a Gaussian stand-in for the level's likelihood,

    R Rᵀ = I + LᵀHL,    v = R⁻ᵀ(R⁻¹Lᵀa + z),    u = L v,

and the log prior, Jacobian included, is −½|v|² − log det R. The stand-in (the *guide*) affects speed only:
any H and a give the same posterior, and H = 0, a = 0 is the usual non-centred form. Here a = pull − cross ·
w, where w is the part of the latent vector that comes before the group. Eight levels are handled at once.
"""

import math

import numpy as np

from ...data.arrays import Floats, Ints, offsets_of
from ...models.kernels.compiling import inlined, kernel
from ...models.kernels.lanes import WIDTH, load, spread, sqrt, store, total
from ...models.kernels.special import Lanes, log
from .structure import Structure

FIXED, IDENTITY, LOG, LOGIT = range(4)
LINKS = {"identity": IDENTITY, "log": LOG, "logit": LOGIT}
# Rows of a work array of vectors, and of one of matrices. As plain ints, each would get helpers of its own.
A, Z, Y, V, U, BY_V, BY_Y = np.arange(7)
H, HL, R, BY_R = np.arange(4)


def layout_arrays(structure: Structure) -> dict[str, np.ndarray]:
    """The kernels' arguments that describe the structure."""
    groups, matrix = structure.groups, structure.matrix
    shapes = np.array(
        [(len(group.levels), group.width, len(group.pairs)) for group in groups], np.int64
    ).reshape(-1, 3)
    sizes = shapes[:, 1], shapes[:, 2], shapes[:, 0] * shapes[:, 1] ** 2
    starts = [[group.start for group in groups], *(offsets_of(size)[:-1] for size in sizes)]
    return {
        "groups": np.column_stack([shapes[:, :2], *starts]).astype(np.int64),
        "blocks": np.concatenate([np.empty(0, np.int64), *(group.block for group in groups)]),
        "links": np.array([LINKS[each.link] for each in structure.parameters]) * structure.cells.free,
        "fixed": np.ascontiguousarray(structure.cells.fixed, float),
        **sparse_arrays("design", matrix),
    }


def sparse_arrays(name: str, matrix: object) -> dict[str, np.ndarray]:
    parts = {"rows": ("indptr", np.uint32), "columns": ("indices", np.uint32), "entries": ("data", float)}
    return {f"{name}_{part}": getattr(matrix, field).astype(dtype) for part, (field, dtype) in parts.items()}


def to_partials(covariance: Floats, pairs: list[tuple[int, int]]) -> list[float]:
    """The inverse of `_root`: partial correlations, on (0, 1)."""
    root = np.linalg.cholesky(covariance)
    return [0.5 + 0.5 * root[row, column] / np.linalg.norm(root[row, column:]) for row, column in pairs]


@inlined
def _root(sd: Floats, partial: Floats, block: Ints, root: Floats) -> None:
    """L, from standard deviations and partial correlations on (0, 1)."""
    at = 0
    for row in range(len(root)):
        remaining = sd[row]
        for column in range(block[row], row):
            correlation = 2 * partial[at] - 1
            root[row, column] = remaining * correlation
            remaining = remaining * math.sqrt(1 - correlation**2)
            at = at + 1
        root[row, row] = remaining


@inlined
def _get(work: Floats, which: int, row: int, column: int = 0) -> Lanes:
    return load(work, ((which * work.shape[1] + row) * work.shape[2] + column) * WIDTH)


@inlined
def _put(work: Floats, which: int, row: int, column: int, value: Lanes) -> None:
    store(work, ((which * work.shape[1] + row) * work.shape[2] + column) * WIDTH, value)


@inlined
def _solve(matrices: Floats, vectors: Floats, which: int) -> None:
    """Replace a vector x by R⁻¹x."""
    for row in range(vectors.shape[1]):
        value = _get(vectors, which, row)
        for column in range(row):
            value -= _get(matrices, R, row, column) * _get(vectors, which, column)
        _put(vectors, which, row, 0, value / _get(matrices, R, row, row))


@inlined
def _solve_transposed(matrices: Floats, vectors: Floats, which: int) -> None:
    """Replace a vector x by R⁻ᵀx."""
    for row in range(vectors.shape[1] - 1, -1, -1):
        value = _get(vectors, which, row)
        for column in range(row + 1, vectors.shape[1]):
            value -= _get(matrices, R, column, row) * _get(vectors, which, column)
        _put(vectors, which, row, 0, value / _get(matrices, R, row, row))


@inlined
def _times(root: Floats, vectors: Floats, source: int, target: int) -> None:
    """target = root · source; pass root.T for the transpose."""
    for row in range(len(root)):
        value = spread(0.0)
        for column in range(len(root)):
            value += root[row, column] * _get(vectors, source, column)
        _put(vectors, target, row, 0, value)


@kernel
def _place(
    root: Floats, first: int, count: int, latent: Floats, z: Floats, precision: Floats, linear: tuple,
    vectors: Floats, matrices: Floats,
) -> float:  # fmt: skip
    """Work out u for `count` levels, whose effects start at `first` in z, and whose H start `precision`.

    `linear` holds the pull and the sparse cross. Returns the log prior less that of a standard normal z.
    """
    pull, cross_rows, cross_columns, cross_entries = linear
    width = len(root)
    if count < WIDTH:
        vectors[:], matrices[:] = 0, 0
    for lane in range(count):
        for row in range(width):
            at = first + lane * width + row
            value = pull[at]
            for entry in range(cross_rows[at], cross_rows[at + 1]):
                value -= cross_entries[entry] * latent[cross_columns[entry]]
            vectors[A, row, 0, lane], vectors[Z, row, 0, lane] = value, z[at]
            for column in range(width):
                matrices[H, row, column, lane] = precision[(lane * width + row) * width + column]
    result = spread(0.0)
    for column in range(width):
        for row in range(width):
            product = spread(0.0)
            for inner in range(column, width):
                product += _get(matrices, H, row, inner) * root[inner, column]
            _put(matrices, HL, row, column, product)
        for row in range(column, width):
            entry = spread(1.0 if row == column else 0.0)
            for inner in range(row, width):
                entry += root[inner, row] * _get(matrices, HL, inner, column)
            for inner in range(column):
                entry -= _get(matrices, R, row, inner) * _get(matrices, R, column, inner)
            _put(
                matrices,
                R,
                row,
                column,
                sqrt(entry) if row == column else entry / _get(matrices, R, column, column),
            )
        result -= log(_get(matrices, R, column, column))
    _times(root.T, vectors, A, Y)
    _solve(matrices, vectors, Y)
    for row in range(width):
        _put(vectors, V, row, 0, _get(vectors, Y, row) + _get(vectors, Z, row))
    _solve_transposed(matrices, vectors, V)
    _times(root, vectors, V, U)
    for row in range(width):
        result += (
            0.5
            * (_get(vectors, Z, row) - _get(vectors, V, row))
            * (_get(vectors, Z, row) + _get(vectors, V, row))
        )
    return total(result)


@kernel
def forward(
    coefficients: Floats, sd: Floats, partial: Floats, z: Floats,
    groups: Ints, blocks: Ints, links: Ints, fixed: Floats,
    design_rows: Ints, design_columns: Ints, design_entries: Floats,
    precision: Floats, pull: Floats, cross_rows: Ints, cross_columns: Ints, cross_entries: Floats,
) -> tuple[Floats, float, Floats, Floats]:  # fmt: skip
    """The cells' values, the correction to z's standard normal prior, the latent vector, and correlations."""
    latent = np.concatenate((coefficients, z))
    correlations = np.empty(len(partial))
    correction = 0.0
    linear = pull, cross_rows, cross_columns, cross_entries
    for levels, width, start, sds, pairs, precisions in groups:
        root = np.zeros((width, width))
        vectors = np.zeros((7, width, 1, WIDTH))
        matrices = np.zeros((4, width, width, WIDTH))
        _root(sd[sds:], partial[pairs:], blocks[sds:], root)
        for row in range(width):
            for column in range(blocks[sds + row], row):
                correlations[pairs] = 0
                for inner in range(width):
                    correlations[pairs] += (
                        root[row, inner] * root[column, inner] / (sd[sds + row] * sd[sds + column])
                    )
                pairs += 1
        for level in range(0, levels, WIDTH):
            first = start + level * width
            count = min(WIDTH, levels - level)
            own = precision[precisions + level * width**2 :]
            correction += _place(
                root, first - len(coefficients), count, latent, z, own, linear, vectors, matrices
            )
            for lane in range(count):
                for row in range(width):
                    latent[first + lane * width + row] = vectors[U, row, 0, lane]
    values = fixed.copy()
    for column, link in enumerate(links):
        previous = natural = math.nan
        for cell in range(len(values) if link != FIXED else 0):
            row, value = cell * len(links) + column, 0.0
            for entry in range(design_rows[row], design_rows[row + 1]):
                value += design_entries[entry] * latent[design_columns[entry]]
            if value != previous:
                previous = value
                natural = (
                    value
                    if link == IDENTITY
                    else math.exp(value)
                    if link == LOG
                    else 1 / (1 + math.exp(-value))
                )
            values[cell, column] = natural
    return values, correction, latent, correlations


@inlined
def _unplace(root: Floats, vectors: Floats, matrices: Floats, by_correction: float, by_root: Floats) -> None:
    """Reverse `_place`. U holds the slope in u; on return A holds the slope in a, and Z the slope in z."""
    width = len(root)
    _times(root.T, vectors, U, BY_V)
    for row in range(width):
        _put(vectors, BY_V, row, 0, _get(vectors, BY_V, row) - by_correction * _get(vectors, V, row))
    _solve(matrices, vectors, BY_V)
    for row in range(width):
        _put(vectors, BY_Y, row, 0, _get(vectors, BY_V, row))
        _put(vectors, Z, row, 0, _get(vectors, BY_V, row) + by_correction * _get(vectors, Z, row))
    _solve_transposed(matrices, vectors, BY_Y)
    for row in range(width):
        for column in range(row + 1):
            slope = -_get(vectors, V, row) * _get(vectors, BY_V, column) - _get(vectors, BY_Y, row) * _get(
                vectors, Y, column
            )
            _put(
                matrices,
                BY_R,
                row,
                column,
                slope - by_correction / _get(matrices, R, row, row) if row == column else slope,
            )
    # Undo the Cholesky factorisation, leaving the slope in the lower triangle of I + LᵀHL.
    for column in range(width - 1, -1, -1):
        for row in range(width - 1, column - 1, -1):
            slope = _get(matrices, BY_R, row, column) / _get(matrices, R, column, column)
            if row == column:
                slope *= 0.5
            else:
                _put(
                    matrices,
                    BY_R,
                    column,
                    column,
                    _get(matrices, BY_R, column, column) - slope * _get(matrices, R, row, column),
                )
            _put(matrices, BY_R, row, column, slope)
            for inner in range(column):
                _put(
                    matrices,
                    BY_R,
                    row,
                    inner,
                    _get(matrices, BY_R, row, inner) - slope * _get(matrices, R, column, inner),
                )
                _put(
                    matrices,
                    BY_R,
                    column,
                    inner,
                    _get(matrices, BY_R, column, inner) - slope * _get(matrices, R, row, inner),
                )
    for row in range(width):
        for column in range(row + 1):
            slope = _get(vectors, U, row) * _get(vectors, V, column) + _get(vectors, A, row) * _get(
                vectors, BY_Y, column
            )
            for inner in range(width):
                both = _get(matrices, BY_R, max(inner, column), min(inner, column)) * (1 + (inner == column))
                slope += both * _get(matrices, HL, row, inner)
            by_root[row, column] += total(slope)
    _times(root, vectors, BY_Y, A)


@inlined
def _unroot(
    sd: Floats, partial: Floats, block: Ints, root: Floats, by_root: Floats, by_sd: Floats, by_partial: Floats
) -> None:
    end = 0
    for row in range(len(root)):
        end += row - block[row]
        later, remaining = by_root[row, row] * root[row, row], root[row, row]
        for column in range(row - 1, block[row] - 1, -1):
            at = end - row + column
            correlation = 2 * partial[at] - 1
            remaining /= math.sqrt(1 - correlation**2)
            by_partial[at] = 2 * (
                by_root[row, column] * remaining - later * correlation / (1 - correlation**2)
            )
            later += by_root[row, column] * root[row, column]
        by_sd[row] = later / sd[row]


@kernel
def backward(
    by_values: Floats, by_correction: float, values: Floats, latent: Floats,
    coefficients: Floats, sd: Floats, partial: Floats, z: Floats,
    groups: Ints, blocks: Ints, links: Ints, fixed: Floats,
    design_rows: Ints, design_columns: Ints, design_entries: Floats,
    precision: Floats, pull: Floats, cross_rows: Ints, cross_columns: Ints, cross_entries: Floats,
) -> tuple[Floats, Floats, Floats, Floats]:  # fmt: skip
    """The slopes in `forward`'s first four arguments, given those in its first two results."""
    by_latent = np.zeros(len(latent))
    by_sd = np.empty(len(sd))
    by_partial = np.empty(len(partial))
    by_z = np.empty(len(z))
    for cell in range(len(values)):
        for column, link in enumerate(links):
            row, value = cell * len(links) + column, values[cell, column]
            slope = by_values[cell, column] * (
                1.0 if link == IDENTITY else value if link == LOG else value * (1 - value)
            )
            for entry in range(design_rows[row], design_rows[row + 1]):
                by_latent[design_columns[entry]] += design_entries[entry] * slope
    linear = pull, cross_rows, cross_columns, cross_entries
    for levels, width, start, sds, pairs, precisions in groups[::-1]:
        root = np.zeros((width, width))
        vectors = np.zeros((7, width, 1, WIDTH))
        matrices = np.zeros((4, width, width, WIDTH))
        by_root = np.zeros((width, width))
        _root(sd[sds:], partial[pairs:], blocks[sds:], root)
        for level in range(0, levels, WIDTH):
            first = start + level * width
            count = min(WIDTH, levels - level)
            own = precision[precisions + level * width**2 :]
            _place(root, first - len(coefficients), count, latent, z, own, linear, vectors, matrices)
            for lane in range(count):
                for row in range(width):
                    vectors[U, row, 0, lane] = by_latent[first + lane * width + row]
            _unplace(root, vectors, matrices, by_correction, by_root)
            for lane in range(count):
                for row in range(width):
                    at = first - len(coefficients) + lane * width + row
                    by_z[at] = vectors[Z, row, 0, lane]
                    for entry in range(cross_rows[at], cross_rows[at + 1]):
                        by_latent[cross_columns[entry]] -= cross_entries[entry] * vectors[A, row, 0, lane]
        _unroot(sd[sds:], partial[pairs:], blocks[sds:], root, by_root, by_sd[sds:], by_partial[pairs:])
    return by_latent[: len(coefficients)].copy(), by_sd, by_partial, by_z
