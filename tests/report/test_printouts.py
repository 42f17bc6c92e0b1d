import numpy as np
import pandas as pd

from formulacv.report.rformat import format_block, format_p_values, r_round
from formulacv.report.summary import glm_print, glm_summary, lm_print, lm_summary


def numbers(text):
    return [float(word) for word in text.split()]


def printouts(case, **changes):
    """Our summary and our print, from the numbers that R had."""
    columns = ["estimate", "std_error", "statistic", "p_value"]
    table = pd.DataFrame(np.reshape(numbers(case["table"]), (4, -1)).T, case["names"], columns)
    short = {"call": "fit(y ~ x)", "coefficients": table["estimate"]}
    counts = {"df_residual": case["df_residual"], "dropped": case["dropped"]}
    full = short | counts | {"coefficients": table}
    if "family" in case:
        dispersion, *rest = numbers(case["numbers"])
        shared = dict(zip(["null_deviance", "deviance", "aic"], rest), df_null=case["df_null"])
        full |= {"family": case["family"], "dispersion": dispersion, "iterations": case["iterations"]}
        full["statistic"] = "z" if case["family"] in ("binomial", "poisson") else "t"
        return glm_summary(**full | shared | changes), glm_print(**short | counts | shared)
    full |= dict(zip(["sigma", "r2", "adj_r2"], numbers(case["numbers"])))
    full |= {"residuals": pd.Series(numbers(case["residuals"]), case["rows"]), "weighted": case["weighted"]}
    return lm_summary(**full | {"f": numbers(case["f"]) or None} | changes), lm_print(**short)


def test_printouts_are_rs_character_for_character(recorded):
    cases = recorded("printouts")
    assert len(cases) > 40
    for case in cases:
        assert printouts(case) == (case["summary"], case["print"])


def test_notes_go_under_the_coefficients(recorded):
    cases = recorded("printouts")
    for case in (cases[0], cases[13]):
        summary, _ = printouts(case, notes=["Standard errors: HC1"])
        assert (
            summary == case["summary"].replace("' ' 1\n", "' ' 1\nStandard errors: HC1\n") != case["summary"]
        )


def test_summary_without_residuals_omits_only_their_block(recorded):
    case = recorded("printouts")[0]
    kept = [block for block in case["summary"].split("\n\n") if not block.startswith("Residuals:")]
    assert printouts(case, residuals=None)[0] == "\n\n".join(kept) != case["summary"]


def test_a_block_is_scientific_only_when_that_is_narrower():
    assert format_block([100000], 4) == ["1e+05"]
    assert format_block([10000], 4) == ["10000"]
    assert format_block([-1.5, 0.012345678, np.nan], 4, nan="NA") == ["-1.50000", " 0.01235", "      NA"]


def test_a_vanishing_p_value_follows_its_neighbours_width():
    assert format_p_values([0, 0.0123], 3) == ["<2e-16", "0.0123"]
    assert format_p_values([0, 1.23e-5], 3) == ["< 2e-16", "1.23e-05"]


def test_rounding_is_rs():
    assert [r_round(value, 1) for value in (0.15, 0.25, 0.35, 0.45, -0.65)] == [0.1, 0.2, 0.3, 0.4, -0.7]
