"""A JAX array that behaves as NumPy's do, so that one set of formulas serves both back ends.

NumPy's functions dispatch to it (NEP 13 and 18), and new arrays follow it through `like=`. Slices, transposes and
reshapes are views: writing to one rebuilds its parent. Under `jax.jit` all of this traces to one compiled function.
Outside it, results of fewer than two dimensions come back to the host, where the bookkeeping is done.
"""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

_MOST_UPLOADS = 16
_uploads: OrderedDict[int, tuple[np.ndarray, Any]] = OrderedDict()


def upload(array: Any) -> Any:
    """The device's copy of data that will not change. It stays there for the next evaluation."""
    if isinstance(array, Held):
        return array.value
    _uploads[id(array)] = _uploads.pop(id(array)) if id(array) in _uploads else (array, jnp.asarray(array))
    while len(_uploads) > _MOST_UPLOADS:
        _uploads.popitem(last=False)
    return _uploads[id(array)][1]


def forget_uploads() -> None:
    _uploads.clear()


def bare(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.value if isinstance(leaf, Held) else leaf, tree)


def _dress(value: Any) -> Any:
    if isinstance(value, jax.core.Tracer) or (isinstance(value, jax.Array) and value.ndim > 1):
        return Held(value)
    return np.array(value)[()] if isinstance(value, jax.Array) else value


def dressed(tree: Any) -> Any:
    return jax.tree.map(_dress, tree)


def _method(name: str) -> Callable[..., Any]:
    return lambda self, *args, **options: dressed(getattr(self.value, name)(*args, **options))


class Held(NDArrayOperatorsMixin):
    """Owns a `value`, or with `read` and `write` is a view of a parent."""

    def __init__(self, value: Any = None, read: Any = None, write: Any = None) -> None:
        self._value, self._read, self._write = value, read, write

    @property
    def value(self) -> Any:
        return self._read() if self._read else self._value

    @value.setter
    def value(self, new: Any) -> None:
        if self._write:
            self._write(new)
        else:
            self._value = new

    def _view(self, take: Callable[[Any], Any], put: Callable[[Any, Any], Any]) -> "Held":
        seen: list[Any] = [None, None]

        def read() -> Any:
            if (whole := self.value) is not seen[0]:
                seen[:] = whole, take(whole)
            return seen[1]

        return Held(read=read, write=lambda new: setattr(self, "value", put(self.value, new)))

    def __getitem__(self, index: Any) -> Any:
        parts = index if isinstance(index, tuple) else (index,)
        if all(part is None or part is ... or isinstance(part, int | slice) for part in parts):
            view = self._view(lambda whole: whole[index], lambda whole, new: whole.at[index].set(new))
            if view.ndim:
                return view
        return dressed(self.value[bare(index)])

    def __setitem__(self, index: Any, new: Any) -> None:
        self.value = self.value.at[bare(index)].set(bare(new))

    def transpose(self, *axes: Any) -> "Held":
        order = tuple(axes[0] if len(axes) == 1 else axes) or tuple(range(self.ndim))[::-1]
        return self._view(
            lambda whole: whole.transpose(order), lambda _, new: new.transpose(np.argsort(order).tolist())
        )

    def reshape(self, *shape: Any) -> "Held":
        return self._view(lambda whole: whole.reshape(*shape), lambda whole, new: new.reshape(whole.shape))

    def diagonal_view(self) -> "Held":
        return self._view(jnp.diagonal, lambda whole, new: jnp.fill_diagonal(whole, new, inplace=False))

    T = property(transpose)
    shape = property(lambda self: self.value.shape)
    ndim = property(lambda self: self.value.ndim)
    size = property(lambda self: self.value.size)
    dtype = property(lambda self: self.value.dtype)
    real = property(lambda self: self)
    sum, mean, max, min, ravel, diagonal, take, astype = map(
        _method, ("sum", "mean", "max", "min", "ravel", "diagonal", "take", "astype")
    )

    def copy(self, order: str = "C") -> "Held":
        return Held(self.value)

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Any:
        return (self[i] for i in range(len(self)))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self.value, dtype=dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: Any = None) -> Any:
        if method == "at":
            target, index, new = inputs
            target.value = getattr(target.value.at[bare(index)], ufunc.__name__)(bare(new))
            return None
        result = getattr(jnp, ufunc.__name__)(*(np.array(x) if isinstance(x, list) else bare(x) for x in inputs))
        if out is None:
            return dressed(result)
        if isinstance(out[0], Held):
            out[0].value = jnp.broadcast_to(result, out[0].shape)
        else:
            out[0][...] = result
        return out[0]

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        args, options = bare((args, {name: value for name, value in options.items() if name != "order"}))
        if function is np.bincount:  # the bins are fixed, and JAX must be told how many
            options = {**options, "length": int(np.max(args[0])) + 1}
        if function is np.append:
            args = [jnp.asarray(arg) for arg in args]
        home = jnp.linalg if function.__module__ == "numpy.linalg" else jnp
        return dressed(getattr(home, function.__name__)(*args, **options))
