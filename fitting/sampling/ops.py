"""One PyTensor Op for every numba kernel.

The compiled graph calls a kernel by name, as it would a C function. Linking the kernel's code in would make
LLVM optimise it all again, several times over. The name holds a hash of the kernel's source, so neither cache
can go stale.
"""

import hashlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import llvmlite.binding
import numba
import numpy as np
import pytensor.tensor as pt
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from pytensor.gradient import disconnected_type, grad_not_implemented
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key
from pytensor.link.numba.linker import NumbaLinker

from ...models.kernels.compiling import source_digest


class KernelOp(Op):
    """A kernel that takes arrays and scalars, and returns floats with the dimensions in `ndims`.

    `slopes(inputs, outputs, cotangents)` gives the cotangents of the leading inputs. The rest are data.
    """

    __props__ = ("name", "ndims")

    def __init__(self, kernel: Any, ndims: tuple[int, ...], slopes: Callable | None = None) -> None:
        self.kernel, self.ndims, self.slopes = kernel, ndims, slopes
        self.name = f"{kernel.py_func.__module__}.{kernel.py_func.__qualname__}"

    def __str__(self) -> str:
        return self.kernel.py_func.__name__

    def make_node(self, *inputs: Any) -> Apply:
        outputs = [pt.tensor(dtype="float64", shape=(None,) * ndim) for ndim in self.ndims]
        return Apply(self, [pt.as_tensor(each) for each in inputs], outputs)

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: list[list[Any]]) -> None:
        results = self.kernel(
            *(np.require(each, requirements=["C", "W"]) if each.ndim else each.item() for each in inputs)
        )
        for storage, result in zip(output_storage, results, strict=True):
            storage[0] = np.asarray(result)

    def pullback(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        if self.slopes is None:
            return [grad_not_implemented(self, at, each) for at, each in enumerate(inputs)]
        leading = self.slopes(inputs, outputs, cotangents)
        return [*leading, *(disconnected_type() for _ in inputs[len(leading) :])]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [
            [each.owner is not None or not hasattr(each, "get_value")] * len(node.outputs)
            for each in node.inputs
        ]


@register_funcify_and_cache_key(KernelOp)
def _call_by_name(op: KernelOp, node: Apply, **kwargs: Any) -> tuple[Callable, str]:
    scalars = [numba.from_dtype(np.dtype(each.type.dtype)) for each in node.inputs]
    arguments = tuple(
        types.Array(scalar, each.type.ndim, "C") if each.type.ndim else scalar
        for scalar, each in zip(scalars, node.inputs, strict=True)
    )
    code = op.kernel.py_func.__code__
    named = code.co_argcount if code.co_flags & inspect.CO_VARARGS else len(arguments)
    if rest := arguments[named:]:  # numba hands a kernel its *arguments as one tuple
        arguments = (*arguments[:named], types.Tuple(rest))
    op.kernel.compile(arguments)
    compiled = op.kernel.overloads[arguments]
    symbol = (
        "hickfit_"
        + hashlib.sha256(f"{op.name}{arguments}{source_digest(__name__)}".encode()).hexdigest()[:24]
    )
    llvmlite.binding.add_symbol(symbol, types.CompileResultWAP(compiled).__wrapper_address__())
    names = [f"x{at}" for at in range(len(node.inputs))]
    passed = [
        f"np.ascontiguousarray({name})" if each.type.ndim else f"{name}.item()"
        for name, each in zip(names, node.inputs, strict=True)
    ]
    passed[named:] = [f"({', '.join(passed[named:])},)"] if rest else []
    returned = [f"results[{at}]" if ndim else f"np.array(results[{at}])" for at, ndim in enumerate(op.ndims)]
    source = (
        f"def call({', '.join(names)}):\n    results = kernel(({', '.join(passed)},))\n    return "
        f"{', '.join(returned)}"
    )
    scope = {"np": np, "kernel": _external(symbol, compiled.signature.return_type)}
    return numba_njit(compile_numba_function_src(source, "call", scope)), symbol


def _external(symbol: str, result: Any) -> Any:
    """A numba function that passes a tuple of arguments to a symbol. numba's own cannot pass arrays."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = cgutils.unpack_tuple(builder, arguments[0])
        prototype = ir.FunctionType(context.get_value_type(result), [value.type for value in values])
        return builder.call(cgutils.get_or_insert_function(builder.module, prototype, symbol), values)

    return intrinsic(lambda typing, arguments: (result(arguments), generate))


class ThreadedLinker(NumbaLinker):
    """PyTensor's numba backend with the GIL released, so that chains can share the cores."""

    def jit_compile(self, fn_and_cache: tuple[Any, str | None]) -> Any:
        function, key = fn_and_cache
        function.py_func.__qualname__ += "_threaded"  # numba's cache does not tell the two apart
        return numba_njit(function.py_func, final_function=True, cache=key is not None, nogil=True)
