"""R's functions for tables and coefficient plots. Each translates its arguments for the shared rows."""

from formulacv.r._tables.coefplot import coefplot, iplot
from formulacv.r._tables.datasummary import datasummary_balance, datasummary_skim
from formulacv.r._tables.etable import etable
from formulacv.r._tables.modelsummary import modelsummary
from formulacv.r._tables.stargazer import stargazer
from formulacv.r._tables.texreg import htmlreg, screenreg, texreg

__all__ = [
    "coefplot",
    "datasummary_balance",
    "datasummary_skim",
    "etable",
    "htmlreg",
    "iplot",
    "modelsummary",
    "screenreg",
    "stargazer",
    "texreg",
]
