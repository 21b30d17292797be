"""Real scikit-learn tuning jobs with mixed spaces. Each returns a cross-validated error."""

import functools
import warnings

import numpy as np
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
)
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import ElasticNet, RidgeClassifier, SGDClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MinMaxScaler,
    Normalizer,
    RobustScaler,
    SplineTransformer,
    StandardScaler,
)
from sklearn.svm import SVC, SVR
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


def splines(alpha, l1_ratio, **options):
    return make_pipeline(
        SplineTransformer(**options), ElasticNet(alpha, l1_ratio=l1_ratio, max_iter=200)
    )


def random_features(alpha, **options):
    return make_pipeline(Nystroem(random_state=0, **options), RidgeClassifier(alpha))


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
# Written after the tuning.
HELD_OUT = {
    "support vector regression, Friedman 2": job(
        functools.partial(SVR, max_iter=20_000),
        "friedman2",
        240,
        scaler=Choice(["range", "robust", "standard"]),
        C=Real(1e-2, 1e3, log=True),
        gamma=Real(1e-4, 10, log=True),
        epsilon=Real(1e-3, 1, log=True),
        kernel=Choice(["rbf", "poly"]),
        degree=Integer(1, 5),
    ),
    "a forest, digits": job(
        functools.partial(ExtraTreesClassifier, random_state=0),
        "digits",
        450,
        n_estimators=Integer(2, 20),
        max_depth=Integer(2, 24),
        max_features=Real(0.02, 1, log=True),
        min_samples_leaf=Integer(1, 20, log=True),
        criterion=Choice(["gini", "entropy"]),
        bootstrap=Choice([False, True]),
    ),
    "splines, Friedman 1": job(
        splines,
        "friedman1",
        240,
        n_knots=Integer(2, 20),
        degree=Integer(1, 5),
        knots=Choice(["uniform", "quantile"]),
        alpha=Real(1e-6, 1, log=True),
        l1_ratio=Real(0, 1),
    ),
    "random features, digits": job(
        random_features,
        "digits",
        450,
        scaler=Choice(list(SCALERS)),
        kernel=Choice(["rbf", "laplacian", "poly"]),
        gamma=Real(1e-5, 10, log=True),
        n_components=Integer(10, 120, log=True),
        alpha=Real(1e-6, 100, log=True),
    ),
    "histogram boosting, Friedman 3": job(
        functools.partial(HistGradientBoostingRegressor, max_iter=20, max_bins=32, random_state=0),
        "friedman3",
        450,
        loss=Choice(["squared_error", "absolute_error"]),
        learning_rate=Real(1e-2, 1, log=True),
        max_leaf_nodes=Integer(2, 16, log=True),
        min_samples_leaf=Integer(2, 80, log=True),
        l2_regularization=Real(1e-4, 100, log=True),
    ),
    "a classifying network, digits": job(
        functools.partial(MLPClassifier, max_iter=12, random_state=0),
        "digits",
        360,
        scaler=Choice(["length", "range", "standard"]),
        hidden_layer_sizes=Integer(4, 96, log=True),
        solver=Choice(["adam", "sgd"]),
        activation=Choice(["logistic", "relu", "tanh"]),
        alpha=Real(1e-6, 10, log=True),
        learning_rate_init=Real(1e-4, 1, log=True),
    ),
}
