"""Input that glmnet and cv_glmnet refuse, and what they say."""

import sys

import numpy as np
import pytest
from scipy import sparse

from formulacv import FormulaCVError, cv_glmnet, glmnet, load_data

CARS = load_data("auto").dropna().head(60)
X, Y = CARS[["weight", "year", "horsepower"]].astype(float), CARS["mpg"]
ROW = np.arange(60)


def spoilt(value):
    return X.assign(year=np.where(ROW == 7, value, X["year"]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": spoilt(np.inf)}, r"column 'year' has an infinite value \(inf\) at position 7"),
        (
            {"x": spoilt(np.nan).to_numpy(), "family": "poisson"},
            "column 'V2' has a missing value at position 7",
        ),
        ({"x": sparse.csr_array(spoilt(-np.inf)), "family": "poisson"}, "column 'V2' has an infinite value"),
        ({"x": spoilt(1e200)}, "column 'year' are too large"),
        ({"x": CARS}, "column 'name' holds text"),
        ({"x": X * 0 + 0.1}, "every penalised column is constant"),
        ({"x": X[[]]}, "no column to penalise"),
        ({"x": X[:1], "y": Y[:1], "folds": None}, "from 1 rows"),
        ({"x": "mpg ~ 1", "y": CARS}, "no column to penalise"),
        ({"offset": np.where(ROW, 0, np.nan)}, "offset has a missing value"),
        ({"y": None}, "either a formula and its data"),
        ({"y": Y[1:]}, "y must have a value for each of the 60 rows; it has 59"),
        ({"y": Y.where(ROW > 0, np.inf)}, "y has an infinite value"),
        ({"y": Y * 0 + 0.1}, "the response is constant, always 0.1"),
        ({"y": np.where(Y > 15, "a", "b")}, 'pass family="binomial"'),
        ({"y": -Y, "family": "poisson"}, "poisson response, must be 0 or more"),
        ({"y": Y * 0, "family": "poisson"}, "the response is always 0"),
        ({"family": "binomial"}, "needs two classes"),
        ({"y": ROW < 0, "family": "binomial"}, "only one class, False"),
        ({"y": ROW < 1, "family": "binomial"}, "class True of the response has only 1 observation"),
        (
            {"y": ROW < 10, "family": "binomial", "foldid": ROW // 20},
            "training rows of fold 1.*one class.*strata",
        ),
        (
            {"y": ROW // 10 % 2, "family": "binomial", "foldid": ROW // 10, "type_measure": "auc"},
            "no test set",
        ),
        ({"weights": -Y}, "not negative"),
        ({"weights": ROW == 0}, "at least 2 rows with weight"),
        ({"weights": ROW < 20, "foldid": ROW // 20}, "all have weight 0"),
        ({"weights": "year"}, "weights must be a vector when there is no formula"),
        ({"subset": ROW > 3}, "subset= goes with a formula"),
        ({"family": "binomal"}, "Did you mean 'binomial'"),
        ({"alpha": 10}, "alpha must be one number from 0"),
        ({"lambda": 1}, "no option 'lambda'. Did you mean 'lambda_'"),
        ({"lambda_": [1, -1]}, "lambda_ must be finite and 0 or more; got -1"),
        ({"lambda_": 1, "nlambda": 5}, "do nothing beside lambda_"),
        ({"nlambda": 10**9}, "at most 10,000"),
        ({"standardize": "FALSE"}, "standardize must be True or False"),
        ({"penalty_factor": [1, 1]}, "has 2 values, but there are 3 columns"),
        ({"penalty_factor": {"wieght": 0}}, "Did you mean 'weight'"),
        ({"penalty_factor": [0, 0, np.inf]}, "leaves no column penalised"),
        ({"penalty_factor": [1, np.nan, 1]}, "got nan for 'year'"),
        ({"lower_limits": 1}, "lower_limits must be 0 or less"),
        ({"lambda_": 0.01, "maxit": 1}, "at the very first lambda"),
        ({"nfolds": 61}, "cannot make 61 folds from 60 rows"),
        ({"nfolds": 5, "foldid": ROW % 3}, "nfolds and foldid both set the folds"),
        ({"foldid": ROW[1:]}, "foldid has 59 values"),
        ({"x": X.to_numpy(), "folds": "year"}, "folds must be a vector, since x has no named columns"),
        ({"foldid": 5}, "foldid must be a fold id for each row"),
        ({"type_measure": "msee"}, "Did you mean 'mse'"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(FormulaCVError, match=message):
        cv_glmnet(**{"x": X, "y": Y} | change)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: glmnet(X, Y).coef("lambda.min"), "only cv_glmnet's result knows"),
        (lambda: cv_glmnet(X, Y).coef("lambda.max"), "s must be one of"),
        (lambda: glmnet(X, Y).predict(X, type="class"), "type must be one of 'link', 'response';"),
        (lambda: glmnet(X, Y).predict(X[["year"]]), "lacks the fit's columns 'weight', 'horsepower'"),
        (lambda: glmnet(X, Y).predict(np.ones((2, 4))), "has 4 columns, but the fit has 3"),
        (lambda: glmnet(X, Y).predict(X, newoffset=ROW), "newoffset is for a fit"),
        (lambda: glmnet(X, Y, offset=ROW).predict(X), "needs the new rows' newoffset"),
        (lambda: glmnet(X, Y, lambda_=0).plot(), "needs a lambda_ above 0"),
    ],
)
def test_misuse_of_a_result_is_named(call, message):
    with pytest.raises(FormulaCVError, match=message):
        call()


def test_the_glmnet_engine_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "glmnet", None)
    with pytest.raises(FormulaCVError, match="pip install glmstar"):
        glmnet(X, Y, engine="glmnet")
