"""Every other format that ASE reads. ASE converts them to eV and Å."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pesmith.errors import DataError
from pesmith.formats.contents import Contents, common_size, gather, refuse_periodic, select

_UNKNOWN = "It is not XYZ, .npz or a table, and ASE cannot read it"


class Unreadable(DataError):
    """ASE finds no frames in a file, though another reader may."""


def parse(data: bytes, keep: slice, name: str) -> Contents:
    """`name` is the file's own, from which ASE tells some formats."""
    if data.startswith((b"\x80", b"PickleTrajectory")):
        raise DataError("It is a pickle, which can run code when opened. Save the data as extended XYZ.")
    import ase.io

    with TemporaryDirectory() as folder:
        # Some of ASE's readers need a real file, and the data may have come out of an archive.
        path = Path(folder, name)
        path.write_bytes(data)
        try:
            images = list(ase.io.iread(path, ":", do_not_split_by_at_sign=True, parallel=False))
        except Exception as error:  # ASE's readers share no error class
            raise Unreadable(f"{_UNKNOWN} ({type(error).__name__}: {str(error)[:200]}).") from None
    if not images:
        raise Unreadable(f"{_UNKNOWN}.")
    frames = select(len(images), keep)
    images = [images[frame] for frame in frames]
    common_size([len(atoms) for atoms in images], frames)
    refuse_periodic([atoms.pbc.any() for atoms in images], frames)
    # The stored results, since the getters of Atoms zero the forces on fixed atoms.
    values = gather([atoms.info | atoms.arrays | getattr(atoms.calc, "results", {}) for atoms in images])
    numbers, positions = values.pop("numbers").astype(np.intp), values.pop("positions")
    return Contents(frames, numbers, positions, values, "eV", "Å", binding=True)
