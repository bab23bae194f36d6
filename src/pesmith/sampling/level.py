"""What every level of theory does: label one geometry."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from pesmith.arrays import Array, Indices
from pesmith.errors import ComputationError, InputError


class SetupError(InputError):
    """A fault that every geometry would meet. It stops a batch."""


class PointFailed(ComputationError):
    """A calculation that did not converge. It is recorded, and the batch goes on."""


@dataclass(frozen=True)
class Labels:
    """In eV, eV/Å and e Å, in the axes of the geometry."""

    energy: float
    forces: Array | None = None
    dipole: Array | None = None


class Level(ABC):
    """Sent to worker processes, so it holds only plain settings."""

    @property
    @abstractmethod
    def key(self) -> str:
        """Names the level in a run folder. It holds every setting that changes the results."""

    @property
    def settings(self) -> str | None:
        """What else decides the results, if `key` cannot hold it. A run folder refuses a change."""
        return None

    @property
    def passes(self) -> list[str]:
        """The keys of the cheaper levels whose results `label` also gives."""
        return []

    @property
    def has_forces(self) -> bool:
        return True

    @property
    def forces_pay(self) -> bool:
        """Whether a gradient costs less than the energies that would tell as much."""
        return self.has_forces

    @abstractmethod
    def check(self, numbers: Indices, positions: Array) -> None:
        """Raise `SetupError` for whatever can be seen to be wrong without a calculation."""

    @abstractmethod
    def label(self, numbers: Indices, positions: Array, forces: bool) -> dict[str, Labels]:
        """The results by `key`: this level's, and those that it `passes`."""
