"""Compiles loops with Numba, and runs them on torch's own threads.

Those spin between operators, so Numba's pool would fight them for the cores.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.extending import intrinsic

from plancritic.fingerprint import fingerprint

# Given leave to reorder sums, code that is freshly compiled rounds differently from the same code off the disk.
_FAST_MATH = {"contract"}
# Numba would notice a change only to a loop's own file.
_EDITION = fingerprint(Path(__file__).with_name(name).read_bytes() for name in ("jit.py", "lanes.py"))


class _Cache(FunctionCache):
    """Processes that save at once could swap their entries, and a full disk is no reason to stop."""

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError), FileLock(Path(self.cache_path) / "numba.lock"):
            super().save_overload(sig, data)


def compiled(function: Callable[..., Any]) -> Any:
    """Compiled at its first call, in about a second, and kept on the disk if there is a place for it."""
    function.__qualname__ += f"_{_EDITION}"
    dispatcher: Any = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    with suppress(RuntimeError):
        dispatcher._cache = _Cache(function)
    return dispatcher


@intrinsic
def _share_out(typing: Any, body: Any, threads: Any, tasks: Any, given: Any) -> Any:
    inner = body.get_call_type(typing, (numba.int64, numba.int64, *given), {})
    pointer, word, whole, void = cgutils.voidptr_t, ir.IntType(32), ir.IntType(64), ir.VoidType()

    def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        module, callee = builder.module, body.dispatcher.overloads[inner.args]
        context.add_linking_libs([callee.library])
        shared = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, arguments[2:]))
        worker = ir.Function(module, ir.FunctionType(void, [pointer]), module.get_unique_name("worker"))
        worker.linkage = "internal"
        own = ir.IRBuilder(worker.append_basic_block())
        count, rest = cgutils.unpack_tuple(own, own.load(own.bitcast(worker.args[0], shared.type)))
        me, team = (own.zext(call(own, f"omp_get_{name}", word), whole) for name in ("thread_num", "num_threads"))
        first, last = (own.udiv(own.mul(count, edge), team) for edge in (me, own.add(me, whole(1))))
        context.call_internal_no_propagate(own, callee.fndesc, inner, [first, last, *cgutils.unpack_tuple(own, rest)])
        own.ret_void()
        team_size = builder.trunc(arguments[1], word)
        call(builder, "GOMP_parallel", void, worker, builder.bitcast(shared, pointer), team_size, word(0))

    return numba.none(body, numba.int64, numba.int64, given), emit


# In compiled code, share_out(body, threads, tasks, given) has each thread call body(first, last, *given).
share_out: Any = _share_out
