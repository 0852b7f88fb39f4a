"""Models of earlier formats. They are brought up to date as they are read, since their files carry checksums."""

import json
import math

from hearank.domain.hazard import faded_days

MODEL_FORMAT = 2
_RATES = ("Rates.json", "PriorRates.json")
_WEEK = 7


def upgrade_files(files: dict[str, bytes], model_format: int) -> dict[str, bytes]:
    if model_format >= MODEL_FORMAT:
        return files
    return files | {name: _in_continuous_time(files[name]) for name in _RATES if name in files}


def _in_continuous_time(stored: bytes) -> bytes:
    """The first models took every fading term to grow as the root of the horizon. Their scores stay as they were."""
    rates = json.loads(stored)
    if not rates.pop("continuous", False):
        days = rates["horizon_days"]
        for name in rates["fading"]:
            half_life = float(name.rpartition("_")[2].removesuffix("d"))
            growth = faded_days(days, half_life) / faded_days(_WEEK, half_life)
            rates["fading"][name] += math.log(math.sqrt(days / _WEEK) / growth)
    return json.dumps(rates).encode()
