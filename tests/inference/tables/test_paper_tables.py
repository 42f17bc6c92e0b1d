"""Tables for a paper: their layout, what can be a column, and R's arguments."""

import inspect
import re
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from conftest import assert_close
from formulacv import FormulaCVError, FormulaCVWarning, load_data, r, regression_table

DATA = load_data("grunfeld").assign(
    big=lambda rows: (rows["invest"] + 200 * np.cos(np.arange(220)) > 80).astype(int),
    z=lambda rows: np.sqrt(rows["capital"]) + 5 * np.sin(np.arange(220)),
    era=lambda rows: np.array(["a", "b", "c"])[rows["year"] % 3],
)
SHORT = r.lm("invest ~ value", DATA)
LONG = r.lm("invest ~ value + era + capital", DATA)
WITHIN = r.feols("invest ~ value + capital | firm", DATA, cluster="firm")
STAGED = r.feols("invest ~ value | firm | capital ~ z", DATA, cluster="firm")
LOGIT = r.glm("big ~ value + z", DATA, family="binomial")
FITS = [SHORT, LONG, WITHIN]


def cells(table, label, below=0):
    """The cells of the row with this label, or of one below it."""
    rows = table.paper.rows
    return [cell.whole for cell in rows[[row.label for row in rows].index(label) + below].cells]


def terms(table):
    return [row.label for row in table.paper.blocks[0] if row.label]


def interval(table, label):
    return [float(number) for number in re.findall(r"-?[\d.]+", cells(table, label, 1)[0])]


def test_rows_are_ordered_grouped_and_headed():
    table = regression_table(FITS, order=["Intercept", "cap"], groups={"Eras": "era"}, headers={"Pooled": 2})
    assert terms(table) == ["(Intercept)", "capital", "value"]
    assert cells(table, "Eras") == ["No", "Yes", "No"]
    assert r"\multicolumn{2}{c}{Pooled}" in table.to_latex() and r"\cmidrule(lr){2-3}" in table.to_latex()
    assert 'colspan="2"' in table.to_html() and str(table).count("Pooled") == 1
    assert table.to_markdown().count("Pooled") == 2


def test_what_goes_with_an_estimate():
    estimate, error, statistic, p_value = LONG.tidy().loc["erab"]
    table = regression_table(LONG, statistic=["statistic", "p_value"], stars=None)
    shown = [cells(table, "erab", below)[0] for below in range(3)]
    assert shown == [f"{estimate:.3f}", f"({statistic:.3f})", f"({p_value:.3f})"]
    assert "t or z statistics and p-values in parentheses" in str(table)
    assert cells(regression_table(LONG, single_row=True), "erab") == [f"{estimate:.3f} ({error:.3f})"]


@pytest.mark.parametrize("fit", [SHORT, WITHIN, LOGIT, SHORT.robust("CR2", cluster="firm")])
def test_intervals_are_the_fits_own(fit):
    table = regression_table(fit, conf_int=True, level=0.9, digits=9)
    assert_close(interval(table, "value"), fit.confint(level=0.9).loc["value"], atol=1e-9)


def test_odds_ratios_keep_their_tests():
    estimate, error = LOGIT.tidy().loc["z"].iloc[:2]
    plain, odds = (regression_table(LOGIT, digits=6, transform=function) for function in (None, np.exp))
    assert cells(odds, "z")[0] == f"{np.exp(estimate):.6f}" + "*" * cells(plain, "z")[0].count("*")
    assert cells(odds, "z", 1) == [f"({np.exp(estimate) * error:.6f})"]
    falling = regression_table(LOGIT, digits=9, transform=lambda value: -value, conf_int=True)
    assert_close(interval(falling, "z"), -LOGIT.confint().loc["z"].to_numpy()[::-1], atol=1e-9)


def test_stargazer_does_not_test_an_odds_ratio_against_the_old_error():
    noise = r.glm("big ~ sin(year)", DATA, family="binomial")
    estimate, error, _, p_value = noise.tidy().iloc[1]
    table = r.stargazer(noise, apply_coef=np.exp, ci=True)
    assert p_value > 0.1 and cells(table, "sin(year)") == [f"{np.exp(estimate):.3f}"]
    assert_close(interval(table, "sin(year)"), np.exp(estimate + np.array([-1.96, 1.96]) * error), atol=1e-3)


def test_given_numbers_go_by_name_or_in_order():
    table = regression_table([SHORT] * 3, se=[{"value": 0.1, "(Intercept)": 1}, None], p=[None, [0.5, 0.07]])
    assert cells(table, "value") == ["0.141", "0.141*", "0.141***"]
    assert cells(table, "value", 1) == ["(0.100)", "(0.006)", "(0.006)"]
    assert cells(regression_table(SHORT, coef=[0, 0.01]), "value") == ["0.010*"]


def test_each_column_says_what_it_is():
    two = r.ivreg("invest ~ value + capital | z + year", DATA)
    random = r.plm("invest ~ value", DATA, index=["firm", "year"], model="random")
    table = regression_table([r.lm("invest ~ value + firm", DATA), STAGED, LOGIT, two, random])
    assert cells(table, "Estimator") == ["OLS", "2SLS", "Logit", "2SLS", "Random effects"]
    assert cells(table, "firm effects") == ["Yes", "Yes", "No", "No", "No"]
    assert cells(table, "First-stage F, capital")[3] == f"{two.diagnostics()['statistic'].iloc[1]:.3f}"
    for function in (regression_table, r.stargazer, r.etable, r.modelsummary, r.screenreg):
        table = function([SHORT, STAGED])
        assert cells(table, "Estimator") == ["OLS", "2SLS"]
        assert_close(float(cells(table, "First-stage F")[1]), STAGED.diagnostics()["statistic"].iloc[0], 1e-3)


def test_only_stargazer_calls_plms_within_r2_plain_r2():
    panel = r.plm("invest ~ value + capital", DATA, index=["firm", "year"])
    table = regression_table([WITHIN, panel])
    assert all(len(set(cells(table, label))) == 1 for label in ["R²", "Adj. R²", "Within R²"])
    assert cells(r.stargazer(panel), "R²") == cells(table, "Within R²")[:1]


def test_a_withheld_p_value_gets_no_stars_and_no_interval():
    rows = np.arange(600)
    data = pd.DataFrame({"state": rows % 30, "y": np.sin(rows**2), "on": (rows % 30 == 0) & (rows > 300)})
    fit = r.feols("y ~ I(1 * on) | state", data.assign(y=data["y"] + data["on"]), cluster="state")
    assert fit.tidy()["p_value"].isna().all()
    tables = [regression_table(fit, conf_int=True), r.etable(fit), r.modelsummary(fit, stars=True)]
    tables += [r.stargazer(fit, ci=True), r.stargazer(fit, apply_se=abs), r.screenreg(fit, ci_force=True)]
    for table in tables:
        assert not re.search(
            r"[*+\[,]", "".join(cell.whole for row in table.paper.blocks[0] for cell in row.cells)
        )
        assert "no test" in " ".join(table.paper.notes)


def test_any_result_is_a_column():
    clustered = LONG.robust(cluster="firm")
    results = [
        r.avg_slopes(clustered),
        r.coeftest(clustered),
        r.summary(WITHIN, cluster="year"),
        smf.ols("invest ~ value", DATA).fit(),
        pd.DataFrame({"term": ["value"], "estimate": [1.0], "std.error": [0.5]}),
        boot := r.boot(SHORT),
    ]
    limits = [clustered.confint(level=0.9)] * 2 + [WITHIN.robust(cluster="year").confint(level=0.9)]
    limits = [table.loc["value"] for table in (*limits, SHORT.confint(level=0.9))]
    limits += [[1 - 0.822426813, 1 + 0.822426813], boot.confint(level=0.9).loc["value"]]
    for result, expected in zip(results, limits, strict=True):
        assert_close(
            interval(regression_table(result, conf_int=True, level=0.9, digits=9), "value"), expected, 1e-6
        )
    table = regression_table(results)
    assert "era (b - a)" in terms(table) and "Intercept" not in terms(table)
    ratio = r.deltaMethod(LONG, "value / capital")
    assert regression_table(ratio).to_frame().iloc[1, 1] == f"({ratio['std_error']:.3f})"
    assert terms(regression_table(r.avg_predictions(LONG, by="era"))) == ["era = a", "era = b", "era = c"]


def test_stargazers_positions_lines_and_labels():
    fits = [LONG, r.lm("log(invest) ~ value", DATA), LONG]
    lines = [["", "one"], ["", "two"]]
    table = r.stargazer(fits, omit=[2, 3], dep_var_labels=["A", "B", "C"], add_lines=lines)
    assert terms(table) == ["value", "capital", "Constant"]
    assert [cell.text for cell in table.paper.head[1].cells] == ["A", "B", "C"]
    assert [row.cells[0].text for row in table.paper.blocks[1][:2]] == ["one", "two"]
    assert terms(r.stargazer(LONG, order=[4, 2], keep=[1, 2])) == ["capital", "erab"]
    assert cells(r.stargazer(FITS, omit="era", omit_labels="Eras"), "Eras") == ["No", "Yes", "No"]
    collinear = r.lm("invest ~ value + I(2 * value) + capital", DATA)
    assert cells(r.stargazer(collinear, covariate_labels=["A", "B", "C"]), "C") == ["0.228***"]


def test_stargazer_splits_models_of_several_equations():
    fit = r.multinom("era ~ z", DATA)
    shown = [float(cell.strip("*")) for cell in cells(r.stargazer(fit), "z")]
    assert_close(shown, fit.coef()["z"], atol=5e-4)
    counts = r.hurdle("I(invest %/% 40) ~ z | value", DATA)
    assert terms(r.stargazer(counts, se=[counts.se()])) == ["z", "Constant"]
    assert terms(r.stargazer(counts, zero_component=True)) == ["value", "Constant"]


OTHER_VALUES = {
    r.stargazer: """title='T'; style='asr'; column_labels='A'; covariate_labels='A'; dep_var_caption='A';
        dep_var_labels='A'; coef=[[1, 2]]; se=[[1, 2]]; p=[[1, 1]]; ci=True; ci_custom=[SHORT.confint()];
        add_lines=[['a', 1]]; apply_coef=abs; apply_se=np.sqrt; apply_p=np.exp; column_sep_width='1pt';
        digit_separator=''; digits=1; font_size='small'; initial_zero=False; keep='value'; keep_stat='n';
        label='a'; model_names=True; model_numbers=False; no_space=True; notes='A'; notes_align='r';
        notes_label='Note:'; omit=1; omit_stat='n'; omit_table_layout='n'; order=2; report='vct';
        star_char='+'; star_cutoffs=None; table_placement='h'; type='text'; scale=0.5;
        dep_var_labels_include=False;
        align=True; df=False; float=False; header=False; intercept_bottom=False; intercept_top=True;
        multicolumn=False; notes_append=False; single_row=True""",
    r.etable: """vcov='hetero'; se='hetero'; cluster='year'; agg='(era)'; digits=2; digits_stats=2; tex=True;
        fitstat=None; caption='T'; title='T'; coefstat='tstat'; se_row=False; se_below=True; keep='value';
        drop='value'; order='cap'; dict={'value': 'V'}; signif_code=None; headers=['a', 'b', 'c'];
        family=False; depvar=False;
        notes='A'; group={'E': 'era'}; extralines={'_A': [1, 2]}; drop_section='fixef'""",
    r.modelsummary: """output='latex'; fmt='%.1f'; estimate='p.value'; statistic=None; vcov='~ year';
        exponentiate=True; stars=True; coef_map=['value']; coef_omit=-1; coef_rename=str.upper; gof_map=None;
        gof_map=[{'raw': 'nobs', 'clean': 'N', 'fmt': 0}]; gof_omit='IC'; notes='A'; title='T';
        add_rows=pd.DataFrame([['a', 1, 2, 3]])""",
    r.texreg: """single_row=True; stars=0; custom_header={'A': [1, 2]}; custom_model_names=list('abc');
        custom_coef_names=list('abcde'); custom_coef_map={'value': None}; custom_gof_rows={'A': [1, 2, 3]};
        custom_note='%stars. A'; digits=3; override_coef=[[1, 2], 0, 0]; override_pvalues=[[1, 1]];
        omit_coef='era'; reorder_coef=[5, 4, 3, 2, 1]; ci_force=True; caption='T'; caption_above=True;
        label='a'; booktabs=False; dcolumn=True; use_packages=False; table=False; fontsize='small';
        scalebox=0.5; float_pos='h'; include_ci=True; include_nobs=False; include_rmse=True""",
}


@pytest.mark.parametrize("function", OTHER_VALUES, ids=lambda function: function.__name__)
def test_each_argument_changes_the_table(function):
    fits = [r.lm("I(10 * invest) ~ value", DATA), LONG, WITHIN]
    for option in OTHER_VALUES[function].split(";"):
        assert str(function(fits, **eval(f"dict({option})"))) != str(function(fits)), option
    assert "escape" in inspect.signature(function).parameters


def test_etable_averages_coefficients_by_their_rows():
    fit = r.feols("invest ~ value + i(era) | firm", DATA)
    shares = DATA["era"].value_counts()[["b", "c"]].to_numpy() / (DATA["era"] != "a").sum()
    error = np.sqrt(shares @ fit.vcov().iloc[1:, 1:] @ shares)
    (cell,) = cells(r.etable(fit, agg={"Later": "era"}, digits="r6", signif_code=None), "Later")
    assert cell == f"{shares @ fit.coef().iloc[1:]:.6f} ({error:.6f})"


def test_files_are_written_as_r_writes_them(tmp_path):
    path = tmp_path / "t.tex"
    for replace, count in [(False, 1), (False, 2), (True, 1)]:
        r.etable(WITHIN, file=path, replace=replace)
        assert path.read_text("utf-8").count(r"\toprule") == count
    r.modelsummary(SHORT, tmp_path / "t.md")
    r.htmlreg(SHORT, tmp_path / "t.doc")
    assert (tmp_path / "t.md").read_text("utf-8").startswith("|")
    assert "<table" in (tmp_path / "t.doc").read_text("utf-8")


def test_texreg_merges_rows_that_get_one_name():
    table = r.screenreg([SHORT, r.lm("invest ~ z", DATA)], custom_coef_names=["Constant", "Size", "Size"])
    assert terms(table) == ["Constant", "Size"] and all(cells(table, "Size"))
    with pytest.warns(FormulaCVWarning, match="override_pvalues"):
        assert cells(r.screenreg(SHORT, override_se=[9, 9]), "value") == ["0.14***"]


def test_descriptive_tables_have_rs_numbers():
    data = pd.DataFrame({"l": [True, False, True], "k": [1.5, 2, 3], "i": [1, 2, None], "s": list("aab")})
    table = r.stargazer(data, median=True, digits=2)
    assert terms(table) == ["l", "k", "i"]
    assert cells(table, "k") == ["3", "2.17", "0.76", "1.50", "2.00", "3.00"]
    assert cells(table, "i") == ["2", "1.50", "0.71", "1", "1.5", "2"]
    assert cells(r.stargazer(data, flip=True), "N") == ["3", "3", "2"]
    assert cells(r.stargazer(data, summary=False), "0") == ["True", "1.500", "1", "a"]
    assert cells(r.stargazer(data[["k", "i"]].corr()), "k") == ["1", "1"]
    skim = r.datasummary_skim(data)
    assert cells(skim, "i") == ["3", "33", "1.5", "0.7", "1.0", "1.5", "2.0"]
    assert cells(skim, "s: a")[:2] == ["2", "66.7"]


def test_a_balance_table_has_welchs_test():
    from scipy.stats import ttest_ind

    first, second = (DATA.loc[DATA["big"] == value, "year"] for value in (0, 1))
    test = ttest_ind(second, first, equal_var=False)
    difference = second.mean() - first.mean()
    table = r.datasummary_balance("year + era ~ big", DATA, fmt=8)
    expected = [
        first.mean(),
        first.std(),
        second.mean(),
        second.std(),
        difference,
        difference / test.statistic,
    ]
    assert_close([float(cell) for cell in cells(table, "year")], expected, 1e-7)
    assert cells(table, "era: a")[0] == str(((DATA["era"] == "a") & (DATA["big"] == 0)).sum())
    tested = r.datasummary_balance("year ~ big", DATA, dinm_statistic="p.value")
    assert cells(tested, "year")[-1] == f"{test.pvalue:.3f}"


def test_plots_put_several_fits_side_by_side():
    fit = r.feols("invest ~ i(year, value, ref = 1940) | firm + year", DATA)
    ax = r.iplot({"A": fit, "_B": fit.robust()}, main="$1 to $2", xlab="Year", ci_level=0.8)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["A", "_B"]
    assert (ax.get_title(), ax.get_xlabel()) == (r"\$1 to \$2", "Year")
    for lines, own, shift in zip(ax.collections, [fit, fit.robust()], [-0.1, 0.1], strict=True):
        ends = np.array(lines.get_segments())
        assert_close(ends[:, :, 1], own.confint(level=0.8))
        assert_close(ends[0, 0, 0], 1935 + shift)
    ax = r.coefplot(LONG, STAGED, keep=["V", "cap"], dict={"value": "V"}, horiz=True)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["V", "capital"]
    assert_close(ax.lines[-1].get_xdata(), STAGED.coef().iloc[::-1])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("regression_table(FITS, headers={'A': 4})", "spans 4 columns"),
        ("regression_table(FITS, order='vlaue')", "Did you mean 'value'"),
        ("regression_table(SHORT, se=[[1, 2, 3]])", "3 values for 2"),
        ("regression_table(SHORT, se=[{'value': 1}])", "no value for"),
        ("regression_table(SHORT, placement='h]x')", "placement"),
        ("regression_table(SHORT, font_size='input')", "font size"),
        ("regression_table(SHORT, transform='exp')", "must be a function"),
        ("regression_table(DATA)", "estimate and std_error"),
        ("regression_table([])", "at least one"),
        ("r.stargazer(SHORT, median=True)", "data frame"),
        ("r.stargazer(DATA, ci=True)", "table of fits"),
        ("r.stargazer(SHORT, table_layout='dt')", "no option"),
        ("r.stargazer(SHORT, ci_level=0.9)", "ci=True"),
        ("r.stargazer(SHORT, column_sep_width='1pt}')", "length"),
        ("r.etable(SHORT, fitstat='~ n + kpr')", "must be one of"),
        ("r.etable(SHORT, keep='value', dict={'value': 'V'})", "start with %"),
        ("r.etable(SHORT, agg='year')", "regular expression"),
        ("r.modelsummary(SHORT, 't.docx')", "output must be"),
        ("r.modelsummary(SHORT, statistic='{estimate.__class__}')", "field in braces"),
        ("r.screenreg(LONG, custom_coef_names=list('aabcd'))", "both be called"),
        ("r.datasummary_balance('~ bgi', DATA)", "Did you mean 'big'"),
        ("r.datasummary_balance('~ big', DATA.assign(weights=1))", "part of the design"),
        ("r.iplot([WITHIN])", "there is none"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(call, words):
    with warnings.catch_warnings(action="error"), pytest.raises(FormulaCVError, match=words):
        eval(call)
