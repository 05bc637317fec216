"""Maps the posterior probability of a span to its reported score."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from ...util.arrays import Floats, compute_log_odds
from ...util.stored_fields import stored_field

_L2_PENALTY = 25  # towards the identity; in units of gold spans


@dataclass(frozen=True)
class Calibration:
    """Platt scaling of compressed log-odds. Correlated errors make high log-odds overconfident,
    so they grow only logarithmically above `knee`."""

    scale: float = stored_field("scale", 1.2)
    knee: float = stored_field("knee", 4.5)
    slope: float = stored_field("slope", 1.0)  # `slope` and `shift` are fitted to gold
    shift: float = stored_field("shift", 0.0)

    def __call__(self, probability: Floats) -> Floats:
        return expit(self.slope * self._compress_odds(probability) + self.shift)

    def _compress_odds(self, probability: Floats) -> Floats:
        odds = compute_log_odds(probability)
        return np.where(odds > 0, self.scale * np.arcsinh(odds / self.knee), odds)

    def fit_gold(self, probability: Floats, is_correct: Floats, copy_count: int) -> Self:
        """Return a copy fitted by logistic regression. The arrays have shape (spans,), and contain
        each gold span `copy_count` times."""
        features = np.column_stack([self._compress_odds(probability), np.ones(len(is_correct))])
        default = coefficients = np.array([1.0, 0.0])
        penalty = _L2_PENALTY * copy_count
        # An upper bound on the Hessian of the logistic loss, so that each step decreases it.
        curvature = features.T @ features / 4 + penalty * np.eye(2)
        for _ in range(50):
            gradient = features.T @ (is_correct - expit(features @ coefficients)) - penalty * (
                coefficients - default
            )
            coefficients = coefficients + np.linalg.solve(curvature, gradient)
        return replace(self, slope=max(float(coefficients[0]), 0.1), shift=float(coefficients[1]))
