"""The Prompting paper's own tables, as data sets by strategies."""

import pandas as pd

from samscope.papers.claims import read_published
from samscope.papers.prompting.inputs import HUMAN

# In percent. Rounded means move a change by less than half of this.
_ROUNDING = 1


def printed(table: str, statistic: str = "miou") -> pd.DataFrame:
    cells = read_published(f"prompting_{table}")
    rows = cells[cells["statistic"] == statistic]
    return rows.pivot(index="dataset", columns="strategy", values="value")


def printed_changes(table: str) -> pd.DataFrame:
    """With misprints put right. Table I prints no change, so it is worked out from its means."""
    if table == "table1":
        return 100 * (printed(table).div(printed(table)[HUMAN], axis=0) - 1)
    changes = printed(table, "pct_change_vs_table1")
    if table == "table4":
        for position, value in misprints().items():
            changes.loc[position] = value
    return changes


def misprints() -> dict[tuple[str, str], float]:
    """Where Table IV's change doesn't follow from the paper's means, the change that does."""
    implied = 100 * (printed("table4") / printed("table1") - 1)
    is_wrong = (implied - printed("table4", "pct_change_vs_table1")).abs() > _ROUNDING
    return dict(implied[is_wrong].stack().dropna())
