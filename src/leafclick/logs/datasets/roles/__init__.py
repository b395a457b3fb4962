"""The roles that a dataset file can give a column. A new one is a file here and a line below."""

from leafclick.logs.datasets.roles import categorical, multi, numeric, text, timestamp, vector
from leafclick.logs.datasets.roles.role import ColumnRole

ROLES: dict[str, type[ColumnRole]] = {
    "categorical": categorical.Categorical,
    "numeric": numeric.Numeric,
    "count": numeric.Count,
    "multi": multi.Multi,
    "timestamp": timestamp.Timestamp,
    "text": text.FreeText,
    "vector": vector.Vector,
}
