"""The classifier with which node vectors are usually scored."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from threadpoolctl import threadpool_limits

MAX_ITERATIONS = 200


def predict_logits(features: np.ndarray, targets: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Fit a logistic regression to each column of `targets`, and return the logits of `queries`.

    The penalty is half the squared weights, as at scikit-learn's default `C=1`.
    """
    mean = features.mean(axis=0)  # centring changes only the unpenalized bias, and speeds L-BFGS
    features, shape = features - mean, (features.shape[1] + 1, targets.shape[1])

    def compute_loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights, bias = flat.reshape(shape)[:-1], flat.reshape(shape)[-1]
        logits = features @ weights + bias
        errors = expit(logits) - targets
        loss = np.logaddexp(0, logits).sum() - logits[targets].sum() + (weights**2).sum() / 2
        return loss, np.vstack([features.T @ errors + weights, errors.sum(axis=0)]).ravel()

    options = {"maxiter": MAX_ITERATIONS, "ftol": 1e-6}
    start = np.zeros(shape).ravel()
    with threadpool_limits(1):  # NumPy's and SciPy's BLAS threads would compete
        solution = minimize(compute_loss, start, jac=True, method="L-BFGS-B", options=options).x
    return (queries - mean) @ solution.reshape(shape)[:-1] + solution.reshape(shape)[-1]
