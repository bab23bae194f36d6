"""Where the heavy work runs. JAX is imported only once a device other than the CPU is asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from pesmith.errors import InputError, choose, require_extra

DEVICES = ("cpu", "jax", "gpu")
# JAX cannot work in place, so what takes one matrix on the CPU takes about so many there.
COPIES = 5

_ACTIVE: ContextVar[Any] = ContextVar("device", default=None)


def find(name: str) -> Any:
    """The JAX device that `name` stands for, or None for "cpu". "jax" is whichever JAX prefers."""
    if (name := choose("device", name, DEVICES)) == "cpu":
        return None
    require_extra(name, f"--device {name}", "jax")
    import jax

    try:
        return jax.devices("gpu" if name == "gpu" else None)[0]
    except (RuntimeError, AssertionError):  # the second if JAX_PLATFORMS names one that is missing
        raise InputError(
            f"--device {name} was asked for, but JAX finds no GPU. Check nvidia-smi, and install its CUDA build with "
            "pip install '.[gpu]' in pesmith's folder; or use --device cpu."
        ) from None


def active() -> Any:
    """The JAX device of the enclosing `on`, or None."""
    return _ACTIVE.get()


@contextmanager
def on(name: str | None) -> Iterator[None]:
    """Run on that device, in double precision. JAX's settings change only within, and only for this thread."""
    if name is None:
        yield
        return
    token = _ACTIVE.set(device := find(name))
    try:
        if device is None:
            yield
            return
        import jax

        from pesmith.linalg.held import forget_uploads

        # Without the last, a GPU would round single-precision products to ten bits.
        with jax.enable_x64(True), jax.default_device(device), jax.default_matmul_precision("highest"):
            try:
                yield
            except jax.errors.JaxRuntimeError as error:
                raise MemoryError if "RESOURCE_EXHAUSTED" in str(error) else error from None
            finally:
                forget_uploads()
    finally:
        _ACTIVE.reset(token)


def usable(device: Any, host: float) -> float:
    """The budget in bytes for work sized as on the CPU, given the `host`'s. Results pass through the host too."""
    if device is None:
        return host
    return min(host, (device.memory_stats() or {}).get("bytes_limit", host) / COPIES)
