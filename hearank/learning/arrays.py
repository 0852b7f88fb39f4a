"""The plain forms that rankers take and give."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float64]
Files = Mapping[str, bytes]
