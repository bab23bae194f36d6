"""SciPy's BLAS and LAPACK. A call with an array that is on a device goes to the routine of that name in JAX."""

from collections.abc import Callable
from typing import Any

from scipy import linalg


def is_held(array: Any) -> bool:
    """Whether it is on a device. Asked without importing JAX."""
    return hasattr(array, "diagonal_view")


class _Library:
    def __init__(self, host: Any) -> None:
        self._host = host

    def __getattr__(self, name: str) -> Callable[..., Any]:
        host = getattr(self._host, name)

        def call(*args: Any, **options: Any) -> Any:
            if not any(map(is_held, (*args, *options.values()))):
                return host(*args, **options)
            from pesmith.linalg import held_routines

            return getattr(held_routines, name[1:])(*args, **options)

        setattr(self, name, call)
        return call


blas, lapack = _Library(linalg.blas), _Library(linalg.lapack)
