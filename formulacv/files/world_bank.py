"""The World Bank's groups of countries, whose rows its files set among those of the countries."""

import pandas as pd

# As in the World Development Indicators.
_CODES = """
AFE AFW ARB CEB CSS EAP EAR EAS ECA ECS EMU EUU FCS HIC HPC IBD IBT IDA IDB IDX INX LAC LCN LDC LIC LMC LMY
LTE MEA MIC MNA NAC OED OSS PRE PSS PST SAS SSA SSF SST TEA TEC TLA TMN TSA TSS UMC WLD
"""
# Anybody's file may have a row for South Asia, so it takes one of these to show that a file is the Bank's.
_OWN_NAMES = (
    r"Arab World|Euro area|OECD members|(IDA|IBRD) (only|total|blend|& IBRD total)|Not classified"
    r"|(High|Low|Middle|Lower middle|Upper middle|Low & middle) income"
    r"|(Early|Late|Pre|Post)-demographic dividend|(Caribbean s|Other s|Pacific island s|S)mall states"
    r"|Central Europe and the Baltics|Fragile and conflict affected situations"
    r"|Heavily indebted poor countries \(HIPC\)|Least developed countries: UN classification"
)
_REGIONS = (
    r"World|European Union|Africa (Eastern and Southern|Western and Central)"
    r"|(North America|South Asia|Sub-Saharan Africa|East Asia & Pacific|Europe & Central Asia"
    r"|Latin America & (the )?Caribbean|Middle East( &|,) North Africa(, Afghanistan & Pakistan)?)( \(.+\))?"
)


def group_rows(column: pd.Series) -> list[int]:
    """The rows of groups, if a column has the Bank's codes or names for the world, a group and countries."""
    if not column.isin(["WLD", "World"]).any():
        return []
    labels = pd.Series(column.dropna().unique())
    groups = labels[labels.isin(_CODES.split())]
    if labels.str.fullmatch(_OWN_NAMES).any():
        groups = labels[labels.str.fullmatch(f"{_OWN_NAMES}|{_REGIONS}")]
    return column.index[column.isin(groups)].tolist() if 1 < len(groups) < len(labels) else []
