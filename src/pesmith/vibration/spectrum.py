"""The anharmonic spectrum of a surface or a force field."""

import logging
import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from numbers import Integral, Real

import numpy as np
from ase import units as ase
from ase.formula import Formula
from ase.symbols import Symbols
from numpy.typing import ArrayLike

from pesmith.arrays import Array, Indices
from pesmith.errors import ComputationError, InputError, PesmithWarning
from pesmith.linalg.threads import serial_blas
from pesmith.molecule.modes import atomic_masses
from pesmith.surface.base import Geometries, Surface
from pesmith.vibration.assignment import assign, name
from pesmith.vibration.intensities import harmonic_intensities, intensities
from pesmith.vibration.operators import MOST_COUPLED, ForceField
from pesmith.vibration.response import Response, linear_response
from pesmith.vibration.result import Band, Fundamental, Spectrum
from pesmith.vibration.solution import Solution, solve_force_field, solve_function
from pesmith.vibration.targets import Targets
from pesmith.vibration.verdict import judge
from pesmith.vibration.vscf import solve_vscf
from pesmith.vibration.watson import watson_terms
from pesmith.vibration.well import WAVENUMBER, Well, find_minimum, without_walls

log = logging.getLogger(__name__)

_SOFTEST = 20.0  # cm-1


def spectrum(
    source: Surface | ForceField,
    *,
    states: int | None = None,
    tolerance: float = 1.0,
    coupling: int | None = None,
    freeze: Sequence[int] = (),
    isotopes: str | ArrayLike | None = None,
    watson: bool = True,
    start: Geometries | None = None,
) -> Spectrum:
    """Vibrational levels by VSCF and VCI, with error bars and intensities where the surface can give them.

    Parameters
    ----------
    states : converge this many of the lowest, the ground state among them. By default the fundamentals are
        converged, and the other bands up to the highest of them are given with their own remaining change.
    tolerance : in cm-1. The expansion and the space grow until the levels change by less.
    coupling : the most modes in one term of the potential. By default it grows too.
    freeze : modes to hold still, counted from 1 by rising harmonic frequency.
    isotopes : as "3=D,4=D", with atoms counted from 1; or every mass, in u.
    watson : include the Coriolis and Watson terms. A force field has no geometry, and so never has them.
    start : where the search for the minimum begins. By default the lowest training frame.
    """
    require_options(states, coupling, freeze)
    if not (isinstance(tolerance, Real) and 1e-4 <= tolerance < np.inf):
        raise InputError("--tolerance must be at least 0.0001 cm-1.")
    if isinstance(source, ForceField):
        if isotopes is not None or start is not None:
            raise InputError("A force field has no atoms, so --isotopes and --start cannot be used with it.")
        found = _of_force_field(source, states, tolerance, coupling, freeze)
    elif isinstance(source, Surface):
        found = _of_surface(without_walls(source), states, tolerance, coupling, freeze, isotopes, watson, start)
    else:
        raise InputError("spectrum takes a surface or a force field. Open one with pesmith.load or pesmith.read_mop.")
    found = judge(replace(found, coupling=coupling), every=states is not None)
    for note in found.notes:
        warnings.warn(note, PesmithWarning, stacklevel=2)
    return found


def require_options(states: object = None, coupling: object = None, freeze: object = ()) -> None:
    for option, value, most in (("states", states, np.inf), ("coupling", coupling, MOST_COUPLED)):
        if value is not None and not (isinstance(value, Integral) and 1 <= int(value) <= most):
            raise InputError(f"--{option} must be a whole number from 1{f' to {most}' * (most < np.inf)}.")
    if not (isinstance(freeze, Collection) and all(isinstance(mode, Integral) for mode in freeze)):
        raise InputError(f"freeze takes a list of mode numbers, as in freeze=[1], not {freeze!r}.")


def moving_modes(size: int, freeze: Sequence[int]) -> Indices:
    if not set(freeze) < set(range(1, size + 1)):
        raise InputError(f"--freeze takes mode numbers from 1 to {size}, and must leave one to move.")
    return np.array([k for k in range(size) if k + 1 not in freeze])


def _of_force_field(
    whole: ForceField, states: int | None, tolerance: float, coupling: int | None, freeze: Sequence[int]
) -> Spectrum:
    moving = moving_modes(len(whole.frequencies), freeze)
    field = ForceField(whole.frequencies[moving], whole.potential.only(moving, coupling))
    hessian = field.potential.hessian()
    curvatures, directions = np.linalg.eigh(hessian * np.sqrt(np.outer(field.frequencies, field.frequencies)))
    if curvatures[0] <= 0:
        mode = moving[abs(directions[:, 0]).argmax()] + 1
        raise ComputationError(
            f"The force field is expanded about a saddle point: it falls along mode {mode}, at "
            f"{np.sqrt(-curvatures[0]):.0f}i cm-1. Hold that mode still with --freeze {mode}."
        )
    targets = Targets.of(field.frequencies, states)
    solution = solve_force_field(field, targets, tolerance)
    signs = np.where(whole.potential.hessian().diagonal() < 0, -1, 1)
    found = _assemble(solution, targets, signs * whole.frequencies, moving, tolerance)
    if abs(np.sqrt(curvatures) - np.sort(field.frequencies)).max() > tolerance:
        note = "These are not normal coordinates: the harmonic frequencies shown leave out the bilinear terms."
        return replace(found, notes=(*found.notes, note))
    return found


def _of_surface(
    surface: Surface,
    states: int | None,
    tolerance: float,
    coupling: int | None,
    freeze: Sequence[int],
    isotopes: str | ArrayLike | None,
    watson: bool,
    start: Geometries | None,
) -> Spectrum:
    log.info("Optimising the geometry")
    modes, zero = find_minimum(surface, _first_geometry(surface, start), atomic_masses(surface.numbers, isotopes))
    moving = moving_modes(len(modes), freeze)
    well = Well(surface, modes[moving], moving + 1, zero)
    omega = well.modes.frequencies
    if omega[0] < _SOFTEST:
        raise ComputationError(
            f"Mode {well.labels[0]} has a frequency of {abs(omega[0]):.0f}{'i' * int(omega[0] < 0)} cm-1: the surface "
            f"is flat or falls along it. Hold it still with --freeze {well.labels[0]}."
        )
    log.info("Looking for other wells")
    well.require_alone()
    targets = Targets.of(omega, states)
    others = [watson_terms(well.modes)] if watson else []
    solution = solve_function(well.energy, omega, well.modes.flips, targets, tolerance, others, coupling)

    log.info("Finding error bars and intensities")
    with serial_blas():
        response = linear_response(solution.wavefunctions, targets.importance(solution.states))
    covariance = surface.mean_covariance(well.modes.geometries(response.points), response.densities)
    std = None if covariance is None else response.std(covariance) / WAVENUMBER
    outside = response.shares @ well.is_outside(response.points)
    dipole = surface.dipoles(modes.positions[None])
    strengths = None if dipole is None else intensities(well.dipole, solution)
    found = _assemble(solution, targets, modes.frequencies, moving, tolerance, std, strengths, outside)
    notes = _truncation_notes(well, solution, response, tolerance)
    if covariance is None:
        notes += _uncertainty_notes(well, solution, response, tolerance)
    found = replace(found, notes=found.notes + notes)
    if dipole is not None:
        harmonic = dict(zip(well.labels.tolist(), harmonic_intensities(well.dipole, omega).tolist(), strict=True))
        fundamentals = tuple(replace(f, harmonic_intensity=harmonic.get(f.mode)) for f in found.fundamentals)
        found = replace(found, fundamentals=fundamentals, dipole=float(np.linalg.norm(dipole) / ase.Debye))
    formula = Formula.from_list(list(Symbols(surface.numbers))).format("hill")
    return replace(found, modes=modes, formula=formula, watson=watson)


def _truncation_notes(well: Well, solution: Solution, response: Response, tolerance: float) -> tuple[str, ...]:
    """A check that owes nothing to the stages: the surface itself against its expansion, with every mode displaced."""
    potential = solution.force_field.potential
    shifts, errors = response.shifts(well.energy(response.points) - potential(response.points))
    main = solution.states.fundamental_weights.argmax(axis=0)
    missed = abs(shifts[main]) * (abs(shifts) > np.maximum(solution.changes, tolerance) + 2 * errors)[main]
    if not missed.any():
        return ()
    truncated = potential.order < potential.modes
    return (
        f"The {f'{potential.order}-mode' if truncated else 'polynomial'} expansion misses part of the surface, which "
        f"would move {', '.join(f'ν{k}' for k in well.labels[missed > 0])} by up to about {_rough(missed.max())} cm-1. "
        + ("Raise --coupling." if truncated else "The surface may be rough: add data."),
    )


def _uncertainty_notes(well: Well, solution: Solution, response: Response, tolerance: float) -> tuple[str, ...]:
    """Without a covariance there is no error bar. The mean uncertainty over a state's density still gives its scale."""
    pointwise = well.surface.uncertainty(well.modes.geometries(response.points)) / WAVENUMBER
    doubts = (response.shares @ pointwise)[solution.states.fundamental_weights.argmax(axis=0)]
    if not (vague := doubts > tolerance).any():
        return ()
    return (
        f"This surface gives the levels no error bars, but its energies are uncertain by up to {_rough(doubts.max())} "
        f"cm-1 over the density of {', '.join(f'ν{k}' for k in well.labels[vague])}, and the levels may be off by as "
        "much. Add data, train a network for more --steps, or fit with --method gpr.",
    )


def _rough(value: float) -> str:
    return np.format_float_positional(value, precision=2, fractional=False, trim="-")


def _first_geometry(surface: Surface, start: Geometries | None) -> Array:
    if start is None:
        if (record := getattr(surface, "record", None)) is None:
            raise InputError("This surface has no training frames to start from. Give a geometry with --start.")
        return record.training.positions[record.training.energies.argmin()]
    positions = surface.arrange(start)[0]
    return positions[surface.evaluate(positions, False)[0].argmin()]


def _assemble(
    solution: Solution,
    targets: Targets,
    harmonic: Array,
    moving: Indices,
    tolerance: float,
    *columns: Array | None,
) -> Spectrum:
    """`columns` are the states' standard deviations, intensities and shares outside the data, if known."""
    states, waves, labels = solution.states, solution.wavefunctions, moving + 1
    configurations, weights = assign(states)
    order = states.energies.argsort()
    count = targets.count
    if not targets.every:  # anharmonicity may have lifted a fundamental over its neighbours
        count = max(count, 1 + np.flatnonzero(configurations[order].sum(axis=1) <= 1).max())
    bands = []
    for s in order[:count]:
        leading = zip(waves.configurations[s][:3], np.square(waves.coefficients[s][:3]).tolist(), strict=True)
        composition = tuple((name(quanta, labels), weight) for quanta, weight in leading if weight >= 0.01)
        known = [None if column is None else float(column[s]) for column in columns or [None] * 3]
        label, change = name(configurations[s], labels), float(solution.changes[s])
        bands.append(Band(float(states.levels[s]), label, float(weights[s]), composition, change, *known))

    by_label, fundamentals = {band.label: band for band in bands}, []
    for k, omega in enumerate(harmonic.tolist()):
        fundamental = Fundamental(k + 1, omega, frozen=k not in moving)
        if band := by_label.get(f"ν{k + 1}"):
            shared = {key: getattr(band, key) for key in ("frequency", "weight", "change", "std", "intensity")}
            fundamental = replace(fundamental, vscf=_vscf_frequency(solution, moving == k), **shared)
        elif not (targets.every or fundamental.frozen):
            raise ComputationError(
                f"Mode {k + 1} is spread over too many states for one to be its fundamental. Ask for a number of the "
                "lowest states with --states, or hold the softest modes still with --freeze."
            )
        fundamentals.append(fundamental)
    still = float(np.maximum(np.delete(harmonic, moving), 0).sum() / 2)
    ground = replace(bands[0], frequency=bands[0].frequency + still, intensity=None)
    found = Spectrum(ground, tuple(bands[1:]), tuple(fundamentals), solution, False, tolerance, True)
    if targets.bath is None:
        return found
    note = (
        f"Above {targets.bath.low:.0f} cm-1 the states are too crowded to solve for all. Those of more than "
        f"{targets.bath.quanta} quanta are not listed, and act only by perturbation theory. Their resonances can split "
        "a level there, or move it by several cm-1."
    )
    return replace(found, notes=(note,))


def _vscf_frequency(solution: Solution, excited: np.ndarray) -> float | None:
    try:
        state = solve_vscf(solution.hamiltonian, solution.ranges, excited.astype(np.intp))
    except ComputationError:  # it is only shown for comparison
        return None
    return state.energy - solution.states.field.energy
