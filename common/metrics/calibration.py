"""Fitting the scale and shifts that turn logits into probabilities, and the operating threshold."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax


def fit_calibration(
    logits: np.ndarray, labels: np.ndarray, population: np.ndarray | None = None
) -> tuple[float, np.ndarray]:
    """The `scale` and per-class `shift` for which softmax(scale * logits + shift) fits the labels best.

    With two classes this is Platt scaling. As there, each label is softened by about one case's worth, so that a
    small, separable set does not give certainty. The scale stays positive, so the order of cases never changes.

    Args:
        population: labels whose class shares the probabilities are to hold at, if not those of `labels`.
    """
    classes = logits.shape[1]
    logits = logits.astype(float)
    counts = np.bincount(labels, minlength=classes)
    doubt = (1 / (counts + 2) if classes == 2 else np.full(classes, 1 / len(labels)))[labels, None]
    hard = np.eye(classes)[labels]
    targets = hard * (1 - doubt) + (1 - hard) * doubt / (classes - 1)

    if population is not None:
        shares = np.bincount(population, minlength=classes) / len(population)
        targets *= (shares[labels] / counts[labels] * len(labels))[:, None]

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = log_softmax(parameters[0] * logits + parameters[1:], axis=1)
        error = np.exp(log_p) * targets.sum(1, keepdims=True) - targets
        return -(targets * log_p).sum(), np.r_[(error * logits).sum(), error.sum(0)]

    fit = minimize(loss, np.r_[1.0, np.zeros(classes)], jac=True, bounds=[(0.01, 100)] + [(None, None)] * classes)
    return float(fit.x[0]), fit.x[1:]


def balanced_threshold(positive: np.ndarray) -> float:
    """The threshold that maximises sensitivity plus specificity, for calibrated scores: the share of positives.

    Searching the ROC curve aims at the same point, but on a few hundred cases lands far from it.
    """
    return float(positive.mean())
