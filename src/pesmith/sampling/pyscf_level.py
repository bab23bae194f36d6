"""Hartree-Fock, density functionals, MP2 and coupled cluster, by PySCF."""

import io
import warnings
from contextlib import redirect_stderr
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from ase.units import Bohr, Hartree

from pesmith.arrays import Array, Indices
from pesmith.errors import require_extra
from pesmith.sampling.level import Labels, Level, PointFailed, SetupError

CORRELATED = ("mp2", "df-mp2", "ccsd", "ccsd(t)")
_PASSES = {"mp2": ("hf",), "ccsd": ("hf", "mp2"), "ccsd(t)": ("hf", "mp2", "ccsd")}
_SCF_CYCLES = 100


@dataclass(frozen=True)
class PyscfLevel(Level):
    """`method` is "hf", one of `CORRELATED`, or a functional. `spin` counts unpaired electrons."""

    method: str
    basis: str
    charge: int = 0
    spin: int = 0
    all_electron: bool = False
    scf_cycles: int | None = None

    @property
    def key(self) -> str:
        extras = f" charge={self.charge}" * bool(self.charge) + f" spin={self.spin}" * bool(self.spin)
        return f"{self.method}/{self.basis}{extras}" + " all-electron" * (
            self.all_electron and self.method in CORRELATED
        )

    @property
    def passes(self) -> list[str]:
        return [replace(self, method=method).key for method in _PASSES.get(self.method, ())]

    @property
    def has_forces(self) -> bool:
        return self.method != "df-mp2"

    @property
    def forces_pay(self) -> bool:
        # PySCF's triples gradient costs as much as dozens of energies.
        return self.method not in ("df-mp2", "ccsd(t)")

    def check(self, numbers: Indices, positions: Array) -> None:
        require_extra("pyscf", f"The level {self.key}", "pyscf")
        from pyscf.dft.libxc import parse_xc

        if self.method not in ("hf", *CORRELATED):
            try:
                parse_xc(self.method)
            except (KeyError, ValueError, NotImplementedError):
                raise SetupError(
                    f"Unknown method {self.method!r}. Choose hf, {', '.join(CORRELATED)}, or a functional like b3lyp."
                ) from None
        if (electrons := int(numbers.sum()) - self.charge) < max(1, self.spin) or (electrons - self.spin) % 2:
            raise SetupError(
                f"{electrons} electrons cannot have {self.spin} unpaired. Set --charge and --spin, or write them in "
                f'the level, as in "{self.method}/{self.basis} charge=1 spin=1".'
            )
        self._molecule(numbers, positions)

    def _molecule(self, numbers: Indices, positions: Array) -> Any:
        from pyscf import gto

        atoms = list(zip(numbers.tolist(), positions / Bohr, strict=True))
        # Past krypton, the def2 sets describe only the valence shells.
        ecp = {int(z): self.basis for z in numbers if z > 36 and (self.basis.startswith("def2") or "-pp" in self.basis)}
        try:
            with warnings.catch_warnings(action="ignore"):
                return gto.M(
                    atom=atoms, unit="bohr", basis=self.basis, ecp=ecp, charge=self.charge, spin=self.spin, verbose=0
                )
        except (RuntimeError, KeyError, AssertionError, OSError):
            raise SetupError(f"PySCF has no basis set {self.basis!r} for these elements. Check its name.") from None

    def _field(self, molecule: Any) -> Any:
        from pyscf import dft, scf

        if self.method in ("hf", *CORRELATED):
            field = scf.HF(molecule)
        else:
            field = dft.KS(molecule, xc=self.method)
            field.grids.level = 5  # coarser grids make the energy depend on the orientation by whole wavenumbers
        field = field.density_fit() if self.method == "df-mp2" else field
        field.chkfile = None
        field.run(conv_tol=1e-11, conv_tol_grad=1e-7, max_cycle=self.scf_cycles or _SCF_CYCLES)
        if not field.converged:
            raise PointFailed(f"The SCF did not converge in {field.max_cycle} cycles.")
        return field

    def label(self, numbers: Indices, positions: Array, forces: bool) -> dict[str, Labels]:
        from pyscf import lib

        # Even at verbose=0 its Krylov solver prints warnings, about residuals of 1e-8.
        with lib.temporary_env(lib.StreamObject, stdout=io.StringIO()), redirect_stderr(io.StringIO()):
            return self._label(numbers, positions, forces)

    def _label(self, numbers: Indices, positions: Array, forces: bool) -> dict[str, Labels]:
        from pyscf import cc, mp
        from pyscf.data.elements import chemcore

        field = self._field(self._molecule(numbers, positions))
        found = {}

        def keep(method: str, energy: float, gradient: Any = None, density: Any = None) -> None:
            pulls = -np.asarray(gradient()) * Hartree / Bohr if forces and method == self.method else None
            dipole = None if density is None else field.dip_moment(dm=density(), unit="AU", verbose=0) * Bohr
            found[replace(self, method=method).key] = Labels(float(energy) * Hartree, pulls, dipole)

        if self.method not in CORRELATED:
            keep(self.method, field.e_tot, lambda: field.Gradients().set(grid_response=True).kernel(), field.make_rdm1)
            return found
        frozen = None if self.all_electron else chemcore(field.mol) or None
        second = mp.MP2(field, frozen=frozen).run()
        if self.method == "df-mp2":
            keep("df-mp2", second.e_tot)
            return found
        keep("hf", field.e_tot, None, field.make_rdm1)
        keep("mp2", second.e_tot, lambda: second.nuc_grad_method().kernel(), lambda: second.make_rdm1(ao_repr=True))
        if self.method == "mp2":
            return found
        cluster = cc.CCSD(field, frozen=frozen).set(conv_tol=1e-10, conv_tol_normt=1e-7, max_cycle=100)
        integrals = cluster.ao2mo()
        if not cluster.run(None, None, integrals).converged:
            raise PointFailed("The coupled-cluster equations did not converge.")
        if self.method == "ccsd":
            keep(
                "ccsd",
                cluster.e_tot,
                lambda: cluster.nuc_grad_method().kernel(),
                lambda: cluster.make_rdm1(ao_repr=True),
            )
        else:
            keep("ccsd", cluster.e_tot)
            keep(
                "ccsd(t)",
                cluster.e_tot + cluster.ccsd_t(eris=integrals),
                lambda: self._triples_gradient(cluster, integrals),
            )
        return found

    def _triples_gradient(self, cluster: Any, integrals: Any) -> Array:
        """The triples need their own Λ equations: with those of CCSD, PySCF returns a wrong gradient."""
        from importlib import import_module

        name = "uccsd_t" if self.spin else "ccsd_t"
        converged, l1, l2 = import_module(f"pyscf.cc.{name}_lambda").kernel(
            cluster, integrals, cluster.t1, cluster.t2, verbose=0
        )
        if not converged:
            raise PointFailed("The Λ equations did not converge.")
        return import_module(f"pyscf.grad.{name}").Gradients(cluster).kernel(cluster.t1, cluster.t2, l1, l2, integrals)
