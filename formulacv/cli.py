"""The `formulacv` command."""

import argparse
import io
import os
import sys
import warnings
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import formulacv
from formulacv.errors import ArgumentError, FormulaCVError

if TYPE_CHECKING:
    import pandas as pd

    from formulacv.resampling.schemes import Scheme

# Read by `caller_scope`: a formula on the command line sees the data's columns, and no Python variables.
HIDES_CALLERS = True

_EXAMPLES = """examples:
  formulacv auto "mpg ~ poly(horsepower, d, raw=TRUE)" --grid d=1:10 --seed 17
  formulacv hitters "Salary ~ ." --glmnet 1
  formulacv macro "unemp ~ L(unemp, 1:p)" --grid p=1:6 --horizon 4
  formulacv visits "mdvis ~ ." "glm_nb(mdvis ~ .)" --family poisson --measure log_score
  formulacv visits "hurdle(mdvis ~ ., dist=kind)" --grid kind=poisson,negbin
  formulacv panel.dta "y ~ x" "y ~ x + factor(year)" --group firm --format latex
"""
_FILE_OPTIONS: dict[str, dict[str, Any]] = {
    "sep": {"help": "the mark between fields"},
    "decimal": {"help": "the decimal mark"},
    "thousands": {"help": "the thousands separator"},
    "skip": {"help": "the number of lines above the header", "type": int, "metavar": "N"},
    "nrows": {"help": "the number of data rows, if notes or totals follow", "type": int, "metavar": "N"},
    "fill": {
        "help": "read the fields that a short line lacks as missing",
        "action": "store_const",
        "const": True,
    },
    "encoding": {"help": "such as cp1252 or utf-16 (default: UTF-8)"},
    "na": {"help": "text that means missing; may be repeated", "action": "append", "metavar": "TEXT"},
    "date_format": {"help": "such as %%d/%%m/%%Y", "metavar": "FORMAT"},
    "col_types": {
        "help": "a column's type: text, numeric or a date format; may be repeated",
        "action": "append",
        "metavar": "COLUMN=TYPE",
    },
    "totals": {"help": "what to do with rows that look like totals", "choices": ["drop", "keep"]},
    "labels": {"help": "make factors of columns with value labels", "action": "store_const", "const": True},
    "table": {"help": "the sheet of a workbook, or the data frame in an .RData file", "metavar": "NAME"},
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ArgumentError(f"{message}. See formulacv --help.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="formulacv",
        description="Compare R formulas by adjusted R2, AIC, AICc, BIC and cross-validated error.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("data", metavar="DATA", help="a file, or auto, gapminder, grunfeld, hitters, macro, visits or wage")
    add("formulas", metavar="FORMULA", nargs="+", help='in quotes: "y ~ x + log(z)", or "rq(y ~ x, tau=0.9)"')
    add("--version", action="version", version=f"formulacv {formulacv.__version__}")

    add = parser.add_argument_group("models").add_argument
    add(
        "--grid",
        action="append",
        metavar="NAME=VALUES",
        help="such as d=1:10, k=2,4,8 or kind=poisson,negbin; may be repeated",
    )
    add(
        "--glmnet",
        type=float,
        metavar="ALPHA",
        help="fit a lasso (1), a ridge (0) or an elastic net (between)",
    )
    add("--family", default="gaussian", help="binomial, poisson, multinomial and so on (default: gaussian)")
    add("--weights", metavar="EXPRESSION", help="a column, or an R expression")
    add("--subset", metavar="CONDITION", help='such as "year > 1990"')
    add("--index", metavar="[UNIT,]TIME", help="the columns that order the rows, for lags such as L(y, 1:4)")

    add = parser.add_argument_group("cross-validation").add_argument
    add("--folds", metavar="K|loo|COLUMN", help="default: 10")
    add("--group", metavar="COLUMN", help="keep each group's rows in one fold")
    add("--repeats", type=int, metavar="N", help="draw this many sets of folds")
    add(
        "--horizon", type=int, metavar="N", help="train on the past, and forecast this many periods at a time"
    )
    add("--initial", type=int, metavar="N", help="the periods before the first forecast (default: half)")
    add("--seed", type=int, default=1, metavar="N", help="as in R's set.seed (default: 1)")
    add(
        "--measure",
        action="append",
        metavar="NAME",
        help="mse, rmse, mae, deviance, log_score, pinball, class or auc. Of several, the first decides",
    )

    add = parser.add_argument_group("output").add_argument
    add("--format", choices=["text", "csv", "markdown", "latex", "html"], default="text")
    add("--plot", metavar="FILE", help="save the error curve, or --effect's, as PNG, PDF or SVG")
    add("--effect", metavar="COLUMN", help="show this variable's average marginal effect in each model")
    add("--vcov", metavar="TYPE", help='the covariance for --effect, such as HC1 or "~ firm"')

    add = parser.add_argument_group("reading a file").add_argument
    for name, options in _FILE_OPTIONS.items():
        add(f"--{name.replace('_', '-')}", **options)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(
                f"formulacv: warning: {message}", file=sys.stderr
            )
            _run(_parser().parse_intermixed_args(arguments))
    except (FormulaCVError, MemoryError) as error:
        print(f"formulacv: error: {str(error) or 'out of memory.'}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        # The reader, such as head, has gone; Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _run(args: argparse.Namespace) -> None:
    if args.vcov and not args.effect:
        raise ArgumentError("--vcov is for --effect; give both, or neither.")
    if args.effect and args.glmnet is not None:
        raise ArgumentError("--effect needs standard errors, which --glmnet's fits lack; leave out one.")
    options = {"folds": _folds(args), "seed": args.seed, "family": args.family}
    options |= {"weights": args.weights, "subset": args.subset, "index": _index(args) or None}
    measures = [name.strip() for names in args.measure or () for name in names.split(",")]
    if measures:
        options["type_measure"] = measures if len(measures) > 1 else measures[0]
    grid = _grid(args.grid or [])
    data = _match_letter_case(_data(args), args, grid or {})
    result: Any
    if args.glmnet is None:
        result = formulacv.compare(args.formulas, data, grid=grid, **options)
    elif len(args.formulas) == 1 and not grid and len(measures) < 2:
        result = formulacv.cv_glmnet(args.formulas[0], data, alpha=args.glmnet, **options)
    else:
        candidates = {formula: formulacv.elastic_net(formula, alpha=args.glmnet) for formula in args.formulas}
        result = formulacv.compare(candidates, data, grid=grid, **options)
    if args.effect:
        from formulacv.selection.results.robustness import EffectsReport

        result = EffectsReport(result, args.effect, args.vcov)
    if args.plot:
        _save_plot(result, args.plot)
    text = f"{result}\n" if args.format == "text" else getattr(result, f"to_{args.format}")()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A redirected document is UTF-8, as LaTeX and Markdown expect, whatever the console's encoding is.
        saved = args.format != "text" and not sys.stdout.isatty()
        sys.stdout.reconfigure(encoding="utf-8" if saved else None, errors="backslashreplace")
    print(text, end="", flush=True)


def _data(args: argparse.Namespace) -> "pd.DataFrame":
    """The shipped data set or the file that the command names."""
    from formulacv.files.datasets import DATASETS

    options = {name: getattr(args, name) for name in _FILE_OPTIONS if getattr(args, name) is not None}
    if args.col_types:
        if not all("=" in pair for pair in args.col_types):
            raise ArgumentError("--col-types takes COLUMN=TYPE, such as zip=text.")
        options["col_types"] = dict(pair.rsplit("=", 1) for pair in args.col_types)
    is_path = os.path.isfile if args.data.lower() in DATASETS else os.path.exists
    is_name = args.data.isalnum() and not is_path(args.data)
    if is_name and options and args.data.lower() in DATASETS:
        raise ArgumentError(
            f"--{next(iter(options))} is for reading a file, and {args.data} is a shipped data set."
        )
    return formulacv.load_data(args.data) if is_name else formulacv.read_data(args.data, **options)


def _match_letter_case(
    data: "pd.DataFrame", args: argparse.Namespace, grid: Collection[str]
) -> "pd.DataFrame":
    """Let `gdp` find a column GDP, where only one column could be meant."""
    from formulacv.formula.language.parser import parse_expression

    typed: set[str] = set()
    for text in filter(
        None, [*args.formulas, args.weights, args.subset, args.group, args.folds, args.effect, *_index(args)]
    ):
        # A mistake is reported later, with its place.
        with suppress(FormulaCVError):
            typed.update(parse_expression(text).names())
    spellings = [*map(str, data.columns), *(typed - {*data.columns, *grid, "T", "F", "pi", "loo"})]
    alike = Counter(name.casefold() for name in spellings)
    wanted = {name.casefold(): name for name in spellings[data.shape[1] :] if alike[name.casefold()] == 2}
    return data.rename(columns=lambda name: name if name in typed else wanted.get(str(name).casefold(), name))


def _index(args: argparse.Namespace) -> list[str]:
    return [name.strip() for name in args.index.split(",")] if args.index else []


def _folds(args: argparse.Namespace) -> "Scheme | str":
    """The fold scheme that the options ask for, or else "loo" or the name of a column of fold ids."""
    if args.horizon is not None or args.initial is not None:
        if args.folds or args.group or args.repeats is not None:
            raise ArgumentError(
                "--horizon and --initial make their own folds; leave out the other fold options."
            )
        time = _index(args)[-1] if args.index else None
        horizon = 1 if args.horizon is None else args.horizon
        return formulacv.rolling(time, initial=args.initial, horizon=horizon)
    try:
        count: Any = float(args.folds or 10)
    except ValueError:
        if args.group or args.repeats is not None:
            raise ArgumentError("--group and --repeats need a number of --folds.") from None
        return args.folds
    repeats = 1 if args.repeats is None else args.repeats
    return formulacv.kfold(int(count) if count.is_integer() else count, group=args.group, repeats=repeats)


def _grid(specs: list[str]) -> dict[str, list[object]] | None:
    """Each variable's values, from the texts NAME=VALUES."""
    grid: dict[str, list[object]] = {}
    for spec in specs:
        name, _, values = (part.strip() for part in spec.partition("="))
        try:
            if not name or not values or name in grid:
                raise ArgumentError("each variable is given once, with its values.")
            grid[name] = _grid_values(values)
        except FormulaCVError as error:
            reason = str(error).splitlines()[0]
            raise ArgumentError(
                f"--grid takes NAME=VALUES, such as d=1:10 or k=2,4,8; got {spec!r}: {reason}"
            ) from None
    return grid or None


def _grid_values(text: str) -> list[object]:
    """Values as R reads them inside c(), such as 1:10 or 2,4,8; or plain words; or vectors in a list()."""
    from formulacv.formula.api import constant
    from formulacv.formula.language.parser import parse_expression

    vector = parse_expression(f"c({text})")
    if len(vector.args) == 1 and vector.args[0].function == "list":
        return [tuple(constant(item)) for item in vector.args[0].args]
    # The shell takes the quotes off words.
    if all(item.kind == "name" and item.value not in ("T", "F", "pi") for item in vector.args):
        return [item.value for item in vector.args]
    return constant(vector)


def _save_plot(result: Any, path: str) -> None:
    import matplotlib

    matplotlib.use("Agg")
    figure = result.plot().figure
    try:
        figure.savefig(path, dpi=150, format=Path(path).suffix[1:].lower() or "png")
    except (OSError, ValueError, RuntimeError) as error:
        raise ArgumentError(f"cannot save the plot as {path!r}: {error}") from None
