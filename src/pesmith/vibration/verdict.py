"""Whether a spectrum can be trusted: what is refused, and what is said beside it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pesmith.errors import ComputationError
from pesmith.vibration.result import Band, Spectrum

_SOFT = 300.0  # cm-1
_HOPELESS = 20.0  # cm-1 of remaining change
_ROUGH = 10.0  # tolerances, for a band that need not converge
_SOME, _MOST = 0.1, 0.5  # of a state's density, outside the data
_VAGUE = 10.0  # cm-1 of standard deviation


def judge(spectrum: Spectrum, every: bool) -> Spectrum:
    """The spectrum with its notes, unless it is meaningless. `every` band must converge, or else the fundamentals."""
    singles = {f"ν{f.mode}" for f in spectrum.fundamentals}
    bands = [replace(spectrum.ground, label="the zero point"), *spectrum.bands]
    main = [bands[0], *(band for band in bands if band.label in singles)]
    if lost := [band for band in main if not band.change < max(_HOPELESS, spectrum.tolerance)]:
        raise ComputationError(
            f"The levels do not converge: {_names(lost)} still move by up to {max(b.change for b in lost):.0f} cm-1. "
            "The usual causes are a torsion or another wide motion, and a hole in the potential. Hold the softest "
            "modes still with --freeze, add data, or accept a rough answer with a larger --tolerance."
        )
    if beyond := [band for band in main if _is_guess(band, _MOST, _HOPELESS)]:
        raise ComputationError(
            f"Most of the density of {_names(beyond)} lies outside the training data, so the levels would be guesses. "
            "Add geometries at larger displacements, up to two or three times the zero-point energy, or use --freeze."
        )
    required = bands if every else main
    loose = [band for band in required if band.change > spectrum.tolerance]
    rough = [band for band in bands if band not in required and band.change > _ROUGH * spectrum.tolerance]
    notes = (*spectrum.notes, *_notes(spectrum, bands, main, loose, rough))
    return replace(spectrum, converged=not loose, notes=notes)


def _is_guess(band: Band, share: float, std: float) -> bool:
    """Thermal data seldom span the zero-point motion of stiff modes; a small error bar shows that they need not."""
    return (band.outside or 0) > share and (band.std is None or band.std > std)


def _names(bands: Sequence[Band]) -> str:
    return ", ".join(band.label for band in bands[:6]) + f" and {len(bands) - 6} more" * (len(bands) > 6)


def _notes(
    spectrum: Spectrum, bands: list[Band], main: list[Band], loose: list[Band], rough: list[Band]
) -> Iterator[str]:
    if loose:
        yield (
            f"Not converged to {spectrum.tolerance:g} cm-1: {_names(loose)} may still move by up to "
            f"{max(band.change for band in loose):.2g} cm-1. Each level's `change` gives its own figure."
        )
    if spectrum.solution.has_holes:
        yield (
            "The polynomial potential has holes far from the minimum. These are the levels of its well, from a space "
            "that stops short of the holes."
        )
    if rough:
        yield f"Only roughly placed, within up to {max(b.change for b in rough):.0f} cm-1: {_names(rough)}."
    limits = (_SOME, spectrum.tolerance), (_MOST, _ROUGH * spectrum.tolerance)
    if beyond := [band for band in bands if _is_guess(band, *limits[band not in main])]:
        yield (
            f"Up to {max(band.outside or 0 for band in beyond):.0%} of the density of {_names(beyond)} lies outside "
            "the training data. Add geometries at larger displacements."
        )
    if vague := [band for band in main if (band.std or 0) > _VAGUE]:
        yield f"The fit leaves {_names(vague)} uncertain by up to {max(b.std or 0 for b in vague):.0f} cm-1. Add data."
    if soft := [str(f.mode) for f in spectrum.fundamentals if not f.frozen and f.harmonic < _SOFT and spectrum.modes]:
        yield (
            f"Below {_SOFT:.0f} cm-1: mode {', '.join(soft)}. Straight-line coordinates make a torsion too stiff; "
            f"compare with --freeze {','.join(soft)}."
        )
    if frozen := [str(f.mode) for f in spectrum.fundamentals if f.frozen]:
        yield (
            f"Frozen: mode {', '.join(frozen)}. The other levels lack the coupling to it, often tens of cm-1, "
            "and its share of the zero point is harmonic."
        )
