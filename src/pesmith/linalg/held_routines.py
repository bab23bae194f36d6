"""The BLAS and LAPACK routines that the solvers use, with SciPy's signatures, on JAX.

As there, a symmetric or triangular argument is read only in one triangle, and an `overwrite` flag replaces it.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from scipy.linalg import lapack

from pesmith.linalg.held import Held, bare, dressed, upload


def _into(target: Any, value: Any, overwrite: int) -> Any:
    if overwrite and isinstance(target, Held):
        target.value = value
    return dressed(value)


@partial(jax.jit, static_argnums=(5, 6))
def _product(alpha: Any, a: Any, b: Any, beta: Any, c: Any, trans_a: int, trans_b: int) -> Any:
    return alpha * (a.T if trans_a else a) @ (b.T if trans_b else b) + beta * c


def gemm(alpha: float, a: Any, b: Any, beta: float = 0.0, c: Any = 0.0, trans_a: int = 0, overwrite_c: int = 0) -> Any:
    return _into(c, _product(alpha, *bare((a, b)), beta, bare(c), trans_a, 0), overwrite_c)


def syrk(alpha: float, a: Any, beta: float, c: Any, trans: int = 0, lower: int = 0, overwrite_c: int = 0) -> Any:
    return _into(c, _product(alpha, *bare((a, a)), beta, bare(c), trans, 1 - trans), overwrite_c)


def gemv(alpha: float, a: Any, x: Any, trans: int = 0) -> Any:
    return gemm(alpha, a, x, trans_a=trans)


@jax.jit
def _add_outers(a: Any, alpha: Any, *pairs: Any) -> Any:
    return a + alpha * sum(jnp.outer(x, y) for x, y in pairs)


def ger(alpha: float, x: Any, y: Any, a: Any, overwrite_a: int = 0) -> Any:
    return _into(a, _add_outers(bare(a), alpha, bare((x, y))), overwrite_a)


def syr(alpha: float, x: Any, lower: int, a: Any, overwrite_a: int = 0) -> Any:
    return ger(alpha, x, x, a, overwrite_a)


def syr2(alpha: float, x: Any, y: Any, lower: int, a: Any, overwrite_a: int = 0) -> Any:
    return _into(a, _add_outers(bare(a), alpha, *bare(((x, y), (y, x)))), overwrite_a)


def potrf(a: Any, lower: int = 0, overwrite_a: int = 0, clean: int = 1) -> tuple[Any, Any]:
    """JAX marks a failure with NaN."""
    factor = jax.lax.linalg.cholesky(a.value if lower else a.value.T, symmetrize_input=False)
    return Held(factor if lower else factor.T), dressed(jnp.isnan(factor[-1, -1]))


def trtrs(a: Any, b: Any, lower: int = 0, trans: int = 0) -> tuple[Any, int]:
    """The solution is where `b` is."""
    found = solve_triangular(upload(a), bare(b), trans=trans, lower=bool(lower))
    return Held(found) if isinstance(b, Held) or isinstance(found, jax.core.Tracer) else np.array(found), 0


def trsv(a: Any, x: Any, trans: int = 0) -> Any:
    return trtrs(a, x, trans=trans)[0]


def trsm(alpha: float, a: Any, b: Any, trans_a: int = 0, overwrite_b: int = 0) -> Any:
    return alpha * trtrs(a, b, trans=trans_a)[0]


@jax.jit
def _invert(lower: Any) -> Any:
    return solve_triangular(lower, jnp.eye(len(lower)), lower=True)


def potri(c: Any, lower: int, overwrite_c: int = 0) -> tuple[Any, int]:
    c.value = _invert(c.value)
    return _into(c, _product(1.0, c.value, c.value, 0.0, 0.0, 1, 0), True), 0


def trtri(c: Any, lower: int, overwrite_c: int = 0) -> tuple[Any, int]:
    """On the host, which reads it in strips of many shapes."""
    return np.asarray(_invert(c.value)), 0


def trttp(a: Any, uplo: str) -> Any:
    return lapack.dtrttp(np.asarray(a), uplo=uplo)
