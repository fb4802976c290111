"""95% intervals that resample patients, since one patient's cases are not independent."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

RESAMPLES = 1000
Estimate = dict[str, float | None]
Name = TypeVar("Name")


def with_intervals(
    figures: Callable[[np.ndarray], dict[Name, float]], patients: Sequence[Sequence[int]]
) -> dict[Name, Estimate]:
    """Each figure's `value`, `low` and `high`, with None for what is undefined.

    Args:
        figures: from the indices of some cases to their figures.
        patients: each patient's indices.
    """
    members = [np.asarray(indices) for indices in patients]
    random = np.random.default_rng(0)
    draws = [
        figures(np.concatenate([members[i] for i in random.integers(len(members), size=len(members))]))
        for _ in range(RESAMPLES if len(members) > 1 else 0)
    ]
    estimates: dict[Name, Estimate] = {}
    for name, value in figures(np.concatenate(members)).items():
        defined = [draw[name] for draw in draws if np.isfinite(draw[name])]
        low, high = np.percentile(defined, [2.5, 97.5]) if len(defined) > RESAMPLES / 2 else (np.nan, np.nan)
        numbers = {"value": value, "low": low, "high": high}
        estimates[name] = {key: round(float(x), 6) if np.isfinite(x) else None for key, x in numbers.items()}
    return estimates
