"""The faults pesmith reports. Each message says what was found, where, and what to do."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class Error(Exception):
    """Base of every fault that pesmith raises on purpose."""


class InputError(Error, ValueError):
    """A file, option or request that cannot be used. The command line exits with 2."""


class DataError(InputError):
    """Geometries or labels that are unreadable, or contradict each other."""


class ComputationError(Error, RuntimeError):
    """A computation that failed on valid input. The command line exits with 1."""


class PesmithWarning(UserWarning):
    """Something the user should know about a result that was still produced."""


def unknown(kind: str, name: str, choices: Collection[str]) -> str:
    """The message for a name that is not among `choices`, with the nearest one suggested."""
    near = get_close_matches(str(name), list(choices), n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    return f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}."


def choose(kind: str, name: str, choices: Collection[str]) -> str:
    """The member of `choices` that `name` spells, in any letter case."""
    for choice in choices:
        if choice.lower() == str(name).lower():
            return choice
    raise InputError(unknown(kind, name, choices))


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Refuse, with the command that installs them, if any of the optional `modules` is missing."""
    if missing := [name for name in modules if find_spec(name) is None]:
        raise InputError(f"{purpose} needs {' and '.join(missing)}. {install_advice(extra)}")


def install_advice(extra: str) -> str:
    return f"In pesmith's folder, run: pip install '.[{extra}]'"


def name_frames(indices: Iterable[object], most: int = 12) -> str:
    """'frame 7' or 'frames 7, 19'. Frames count from 0, as in a slice."""
    listed = [str(i) for i in indices]
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return f"frame{'s' * (len(listed) != 1)} {', '.join(listed[:most])}{rest}"
