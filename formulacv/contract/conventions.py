"""R's conventions for a kind of model: which tests, intervals and sandwiches it gets by default."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Conventions:
    """The defaults are those that R applies to a model that is fitted by maximum likelihood."""

    # The distribution of a coefficient over its SE. A robust or a clustered covariance changes it for some.
    statistic: Literal["z", "t", "t unless robust", "z unless clustered"] = "z"
    # The default test of several restrictions at once.
    joint_test: Literal["Chisq", "F"] = "Chisq"
    # Whether lmtest has methods of its own for the model, as it has for lm and glm. Those give F tests.
    known_to_lmtest: bool = False
    # The default types of `robust`, without clusters and with them.
    sandwich: str = "HC0"
    cluster_sandwich: str = "HC0"
    # Whether multi-way clustering takes the least G for every grouping, and is made positive semi-definite.
    clusters_as_fixest: bool = False
    # The default type of `vcovCL`, if it is not the `cluster_sandwich`.
    vcov_cl_type: str | None = None
    # Whether `boot` draws the units of a panel's index, and not its rows.
    resamples_units: bool = False
    # What R's `model.matrix` gives: the design, its transformed columns, or their first stages' fits.
    model_matrix: Literal["design", "transformed", "projected"] = "design"
    # Whether R's `confint` has no method for the model, and so takes its limits from the normal.
    confint_is_normal: bool = False
    # Whether the margins have the df of `plain_df`, where R's z tests would reject too often.
    margins_have_df: bool = False
    # What a table calls the standard errors when no sandwich is in use.
    plain_errors: str = "IID"


MAXIMUM_LIKELIHOOD = Conventions()
LEAST_SQUARES = Conventions("t", "F", known_to_lmtest=True, sandwich="HC3", cluster_sandwich="HC1")
