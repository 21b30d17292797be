"""Real scikit-learn tuning jobs with mixed spaces. Each returns a cross-validated error."""

import functools
import warnings

import numpy as np
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import SGDClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, Normalizer, RobustScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

from gradless import Choice, Integer, Real

SCALERS = {"standard": StandardScaler, "range": MinMaxScaler, "robust": RobustScaler}
SCALERS["length"] = Normalizer
FOLDS = 3


@functools.cache
def data(name, rows):
    if name.startswith("friedman"):
        x, y = getattr(datasets, f"make_{name}")(rows, noise=0.1, random_state=0)
    else:
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    kept = np.random.default_rng(0).permutation(len(y))[:rows]
    return x[kept], (y[kept] - y.mean()) / y.std() if y.dtype == float else y[kept]


def job(build, name, rows, **space):
    def error(p):
        (x, y), errors = data(name, rows), []
        for fold in range(FOLDS):
            test = np.arange(len(y)) % FOLDS == fold
            options = {key: value for key, value in p.items() if key != "scaler"}
            scalers = [SCALERS[p["scaler"]]()] if "scaler" in p else []
            with warnings.catch_warnings(action="ignore"):
                model = make_pipeline(*scalers, build(**options)).fit(x[~test], y[~test])
                errors.append(1 - model.score(x[test], y[test]))
        return float(np.mean(errors))

    return error, space


def neighbours(components, whiten, **options):
    return make_pipeline(
        PCA(components, whiten=whiten, svd_solver="covariance_eigh"),
        KNeighborsClassifier(algorithm="brute", **options),
    )


def network(width, **options):
    return MLPRegressor(hidden_layer_sizes=width, max_iter=25, random_state=0, **options)


TUNED = {
    "support vectors, digits": job(
        functools.partial(SVC, max_iter=20_000),
        "digits",
        300,
        C=Real(1e-3, 1e3, log=True),
        gamma=Real(1e-6, 10, log=True),
        kernel=Choice(["poly", "sigmoid", "rbf"]),
        degree=Integer(2, 5),
        coef0=Real(-1, 1),
    ),
    "kernel ridge, Friedman 3": job(
        KernelRidge,
        "friedman3",
        200,
        scaler=Choice(list(SCALERS)),
        alpha=Real(1e-7, 100, log=True),
        gamma=Real(1e-4, 100, log=True),
        kernel=Choice(["laplacian", "poly", "rbf"]),
        degree=Integer(1, 6),
    ),
    "stochastic gradients, cancer": job(
        functools.partial(SGDClassifier, max_iter=15, tol=None, random_state=0),
        "breast_cancer",
        569,
        scaler=Choice(["length", "range", "robust", "standard"]),
        loss=Choice(["perceptron", "hinge", "log_loss", "modified_huber"]),
        penalty=Choice(["l1", "l2", "elasticnet"]),
        alpha=Real(1e-7, 10, log=True),
        learning_rate=Choice(["constant", "invscaling", "optimal"]),
        eta0=Real(1e-5, 10, log=True),
    ),
    "a tree, Friedman 1": job(
        functools.partial(DecisionTreeRegressor, random_state=0),
        "friedman1",
        600,
        max_depth=Integer(1, 20),
        min_samples_leaf=Integer(1, 60, log=True),
        min_samples_split=Integer(2, 60),
        max_features=Real(0.1, 1),
        splitter=Choice(["best", "random"]),
        ccp_alpha=Real(1e-6, 0.3, log=True),
    ),
    "neighbours, digits": job(
        neighbours,
        "digits",
        450,
        scaler=Choice(list(SCALERS)),
        components=Integer(2, 50),
        whiten=Choice([False, True]),
        n_neighbors=Integer(1, 50),
        weights=Choice(["uniform", "distance"]),
        metric=Choice(["euclidean", "manhattan", "cosine"]),
    ),
    "a network, Friedman 1": job(
        network,
        "friedman1",
        240,
        scaler=Choice(["range", "standard"]),
        width=Integer(2, 64, log=True),
        activation=Choice(["relu", "logistic", "tanh"]),
        alpha=Real(1e-6, 10, log=True),
        learning_rate_init=Real(1e-4, 1, log=True),
        beta_1=Real(0.1, 0.99),
    ),
    "boosting, diabetes": job(
        functools.partial(GradientBoostingRegressor, random_state=0),
        "diabetes",
        300,
        n_estimators=Integer(3, 30),
        learning_rate=Real(1e-3, 1, log=True),
        max_depth=Integer(1, 8),
        min_samples_leaf=Integer(1, 50),
        subsample=Real(0.2, 1),
        max_features=Choice(["sqrt", None]),
    ),
}
HELD_OUT = {}
