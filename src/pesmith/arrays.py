"""Names for the two kinds of array that pesmith passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]  # always of float64; NumPy's own annotations often lose the width
Indices = NDArray[np.intp]
