"""Makes the outputs in this folder again, but for those in CREDITS.txt.

It needs `nwchem`, `psi4` and `xtb` on the path. These are from conda-forge's NWChem 7.3.1, Psi4 1.11 and xtb 6.7.1.
"""

import lzma
import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

WATER = "O 0.02 0.01 0.11\nH 0.15 0.78 -0.45\nH -0.21 -0.74 -0.49\n"  # skew, so that the programs turn it
NWCHEM = f"start job\ngeometry units angstrom\n{WATER}end\nbasis\n* library sto-3g\nend\n"
PSI4 = f"molecule {{\n{WATER}}}\nset basis sto-3g\nset scf_type pk\n"
JOBS = {
    "nwchem-scf-gradient": "task scf gradient",
    "nwchem-mp2-optimisation": "task mp2 optimize",
    "nwchem-triples-numerical-gradient": "task ccsd(t) gradient",
    "nwchem-gradient-then-ccsd": "task scf gradient\ntask ccsd energy",
    "nwchem-gradient-then-frozen-core": "task mp2 gradient\nmp2\nfreeze atomic\nend\ntask mp2 energy",
    "nwchem-two-functionals": "dft\nxc pbe0\nend\ntask dft energy\ndft\nxc b3lyp\nend\ntask dft energy",
    "nwchem-unconverged": "scf\nmaxiter 1\nend\ntask scf energy",
    "psi4-scf-optimisation": 'optimize("scf")',
    "psi4-mp2-gradient": 'set mp2_type conv\ngradient("mp2")',
    "psi4-basis-guess": 'set basis_guess 3-21g\nenergy("scf")',
    "psi4-triples": 'energy("ccsd(t)")',
    "psi4-unconverged": 'set maxiter 2\nset fail_on_maxiter false\nenergy("scf")',
    "xtb-optimisation": "--opt",
    "xtb-single-point": "--grad",
}


def run(program, job, folder):
    text, command = {
        "nwchem": (f"{NWCHEM}{job}\n", ["nwchem", "job.nw"]),
        "psi4": (f"{PSI4}{job}\n", ["psi4", "job.in", "stdout"]),
        "xtb": (f"3\n\n{WATER}", ["xtb", "job.xyz", job]),
    }[program]
    Path(folder, command[1]).write_text(text)
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


if __name__ == "__main__":
    for name, job in JOBS.items():
        with TemporaryDirectory() as folder:
            output = run(name.partition("-")[0], job, folder)
        output = re.sub(r"(?im)(?<![\w.)\]])/(?:tmp|home|root)\S*|(?<=host)(?:name *=|:).*", "", output)
        Path(__file__).with_name(f"{name}.out.xz").write_bytes(lzma.compress(output.encode()))
