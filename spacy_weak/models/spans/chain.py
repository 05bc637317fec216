"""Forward-backward over tokens, by hmmlearn. Importing this module takes about a second."""

import warnings
from typing import Any

import numpy as np
from hmmlearn.base import BaseHMM

from ...util.arrays import Floats, compute_row_max


class Chain(BaseHMM):
    """One sequence that starts in state 0. Its observations are the states' log-likelihoods."""

    def __init__(self, transitions: Floats, pseudo_counts: Floats | float = 0) -> None:
        super().__init__(
            n_components=len(transitions),
            transmat_prior=pseudo_counts + 1,
            n_iter=1,
            params="t",
            init_params="",
            implementation="scaling",
        )
        self.startprob_ = np.eye(len(transitions))[0]
        self.transmat_ = transitions

    def compute_posterior(self, scores: Floats, *, learn: bool = False) -> Floats:
        """Return the posterior for `scores` (rows, states). With `learn`, also update the
        transitions by one Baum-Welch iteration."""
        with warnings.catch_warnings():
            # hmmlearn 0.3.3 sets an array's shape in a way that NumPy has deprecated.
            warnings.filterwarnings("ignore", category=DeprecationWarning, module="hmmlearn")
            return self.fit(scores).posteriors_ if learn else self.predict_proba(scores)

    # The methods below are the ones that hmmlearn documents for subclasses to define.

    def _init(self, X: Floats, lengths: Any = None) -> None:
        """The constructor has set every parameter."""

    def _compute_likelihood(self, X: Floats) -> Floats:
        likelihood = np.exp(np.maximum(X - compute_row_max(X), -800))
        likelihood[:, 0] = np.maximum(likelihood[:, 0], 1e-60)  # some path must stay possible
        return likelihood

    def _accumulate_sufficient_statistics(
        self, stats: dict[str, Any], X: Floats, lattice: Any, posteriors: Floats, *lattices: Any
    ) -> None:
        super()._accumulate_sufficient_statistics(stats, X, lattice, posteriors, *lattices)
        self.posteriors_ = posteriors
