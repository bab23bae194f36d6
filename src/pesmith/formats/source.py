"""A surface as one file of C or Fortran, which needs only the standard library and carries its own test."""

import re
import textwrap
from typing import Any

import numpy as np
from ase.data import chemical_symbols

from pesmith import __version__
from pesmith.arrays import Array
from pesmith.errors import InputError, choose
from pesmith.files import PathLike, write_text
from pesmith.formats.translation import C, Fortran, Language
from pesmith.surface.base import Surface
from pesmith.surface.learned import LearnedSurface
from pesmith.surface.program import routines
from pesmith.surface.program.assembly import Program

_TESTS = 3
_TOLERANCE = 1e-7  # eV and eV/Å, unless rounding alone moves the surface by a good part of that

_C = """\
{about}
//
//   double {name}_energy(const double x[{size}], double gradient[{size}]);
//       x is x1, y1, z1, x2, ... Returns the energy. gradient may be NULL. Safe to call from many threads.
//   int {name}_self_test(void);
//       Returns 0 if this build reproduces the values that pesmith computed.
//
// To run the self-test:  cc -O2 -DPESMITH_MAIN FILE.c -lm && ./a.out

#include <math.h>
#include <stdlib.h>

{tables}

static double *zeros(int size) {{
  double *array = (double *)calloc((size_t)size, sizeof(double));
  if (!array) abort();
  return array;
}}

{routines}

double {name}_energy(const double x[{size}], double gradient[{size}]) {{
  double *v = zeros({nodes}), *g = zeros({nodes}), energy;
  int i;
  for (i = 0; i < {nodes}; i++) v[i] = i < {size} ? x[i] : {numbers}[i];
  run_tape(v, {steps});
  energy = v[{direct}];
  g[{direct}] = 1.0;
{calls}
  reverse_tape(v, g, {steps});
  for (i = 0; gradient && i < {size}; i++) gradient[i] = g[i];
  free(v);
  free(g);
  return energy + ({offset});
}}

int {name}_self_test(void) {{
  double gradient[{size}];
  int i, k, failures = 0;
  for (k = 0; k < {tests}; k++) {{
    failures += !(fabs({name}_energy({test_x} + k * {size}, gradient) - {test_energy}[k]) < {tolerance});
    for (i = 0; i < {size}; i++) failures += !(fabs(gradient[i] - {test_gradient}[k * {size} + i]) < {tolerance});
  }}
  return failures;
}}

#ifdef PESMITH_MAIN
#include <stdio.h>
int main(void) {{
  int failures = {name}_self_test();
  puts(failures ? "self-test FAILED" : "self-test passed");
  return failures != 0;
}}
#endif
"""

_FORTRAN = """\
{about}
!
!   call {name}_energy(x, energy, gradient)
!       x and gradient are double precision arrays (3, {atoms}). Safe to call from many threads.
!   {name}_self_test()
!       Is .true. if this build reproduces the values that pesmith computed.
!
! To run the self-test, put this line in main.f90, and then:  gfortran -O2 FILE.f90 main.f90 && ./a.out
!   use {name}_surface; print *, {name}_self_test(); end

module {name}_surface
implicit none
private
public :: {name}_energy, {name}_self_test
integer, parameter :: dp = kind(1.0d0)

{tables}

contains

! log(1 + z) and exp(z) - 1, without cancellation near 0.
real(dp) function log1p(z)
  real(dp), intent(in) :: z
  log1p = log(1 + z)
  if (z < 1) log1p = log1p - ((1 + z) - 1 - z) / (1 + z)
end function log1p

real(dp) function expm1(z)
  real(dp), intent(in) :: z
  expm1 = tanh(z / 2)
  expm1 = 2 * expm1 / (1 - expm1)
end function expm1

{routines}

subroutine {name}_energy(x, energy, gradient)
  real(dp), intent(in) :: x(3, {atoms})
  real(dp), intent(out) :: energy, gradient(3, {atoms})
  real(dp), allocatable :: v(:), g(:)
  allocate(v(0:{nodes} - 1), g(0:{nodes} - 1))
  v(:) = {numbers}
  v(:{size} - 1) = reshape(x, [{size}])
  g(:) = 0
  call run_tape(v, {steps})
  energy = v({direct})
  g({direct}) = 1
{calls}
  call reverse_tape(v, g, {steps})
  gradient = reshape(g(:{size} - 1), [3, {atoms}])
  energy = energy + ({offset})
end subroutine {name}_energy

function {name}_self_test() result(passed)
  logical :: passed
  real(dp) :: energy, gradient(3, {atoms})
  integer :: k
  passed = .true.
  do k = 0, {tests} - 1
    call {name}_energy({test_x}(k * {size}:), energy, gradient)
    passed = passed .and. abs(energy - {test_energy}(k)) < {tolerance} .and. &
      all(abs(reshape(gradient, [{size}]) - {test_gradient}(k * {size}:(k + 1) * {size} - 1)) < {tolerance})
  end do
end function {name}_self_test

end module {name}_surface
"""
_LANGUAGES: dict[str, tuple[type[Language], str]] = {"c": (C, _C), "fortran": (Fortran, _FORTRAN)}


def export_source(path: PathLike, surface: Surface, language: str, name: str = "pesmith") -> None:
    """Write `surface` in "c" or "fortran". The names of its routines start with `name`."""
    write_text(path, source_text(surface, language, name))


def source_text(surface: Surface, language: str, name: str = "pesmith") -> str:
    kind, template = _LANGUAGES[choose("language", language, tuple(_LANGUAGES))]
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,29}", name):
        raise InputError(f"The name must be a letter and up to 29 more letters, digits or underscores; got {name!r}.")
    program, speech = Program.of(surface), kind()
    assert isinstance(surface, LearnedSurface)
    tables: dict[tuple[str, bytes], tuple[str, np.ndarray]] = {}

    def argument(value: Any) -> str:
        """An array becomes a table, which equal arrays share."""
        if not isinstance(value, np.ndarray):
            return speech.number(np.array(value).item())
        value = value.ravel() if value.size else np.zeros(1, value.dtype)
        return tables.setdefault((value.dtype.str, value.tobytes()), (f"table{len(tables)}", value))[0]

    calls = [f"energy + {f.__name__}(v, g, {', '.join(map(argument, given))})" for f, given in program.calls]
    # Between training frames, where no kernel has a kink.
    training = surface.record.training.positions[:_TESTS]
    x = training + np.random.default_rng(0).uniform(-0.005, 0.005, training.shape)
    energies, forces = surface.evaluate(x, True)
    assert forces is not None
    tolerance = max(_TOLERANCE, float(f"{20 * roughness(surface, x):.0e}"))
    values = {"numbers": program.numbers, "offset": program.offset, "direct": program.direct, "tests": len(x)}
    values |= {"test_x": x, "test_energy": energies, "test_gradient": -forces, "tolerance": tolerance}
    values |= {"atoms": x.shape[1], "size": x[0].size, "nodes": len(program.numbers)}
    fields = {key: argument(value) for key, value in values.items()}
    used: Any = dict.fromkeys([routines.run_tape, routines.reverse_tape, *(routine for routine, _ in program.calls)])
    return template.format(
        **fields,
        name=name,
        about="\n".join(speech.comment.format(line).rstrip() for line in _about(surface)),
        steps=", ".join(map(argument, program.steps)),
        calls="\n".join(speech.fold("  " + speech.assignment.format("energy", call)) for call in calls),
        routines="\n\n".join(map(speech.routine, used)),
        tables="\n".join(speech.table(*table) for table in tables.values()),
    )


def roughness(surface: Surface, positions: Array) -> float:
    """The largest rounding error seen in an energy or a force: second differences over a step too small to bend."""
    steps = 1e-8 * np.random.default_rng(0).standard_normal(positions.shape)
    below, at, above = (np.append(*surface.evaluate(positions + k * steps, True)) for k in (-1, 0, 1))  # type: ignore[arg-type]
    return float(np.abs(below + above - 2.0 * at).max()) / 2


def _about(surface: LearnedSurface) -> list[str]:
    training, errors = surface.record.training, surface.record.held_out.errors
    atoms = [f"{chemical_symbols[z]}{i + 1}" for i, z in enumerate(surface.numbers)]
    lines = [
        f"The potential energy surface of {training.formula}, written by pesmith {__version__}.",
        f"Learned by {surface.model.method} from {surface.summary()['n_train']} frames. Held-out mean absolute error "
        f"of the energy: {errors['energy']['mae']:.2g} eV. It cannot be trusted far from those frames, and this code "
        "does not warn of that.",
        "",
        "Units: positions in angstrom, energy in eV, gradient in eV/angstrom. Forces are minus the gradient.",
        f"Atom order: {' '.join(atoms)}",
    ]
    if surface.symmetry.bonds is not None:
        bonds = " ".join(f"{atoms[a]}-{atoms[b]}" for a, b in np.argwhere(np.triu(surface.symmetry.bonds)))
        lines.append(f"Number like atoms so that the bonds are: {bonds}")
    return [part for line in lines for part in textwrap.wrap(line, 110, break_on_hyphens=False) or [""]]
