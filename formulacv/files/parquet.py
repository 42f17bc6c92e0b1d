"""A Parquet file, or a folder of them as Spark, Dask and Arrow write it."""

import re
from pathlib import Path

import pandas as pd

from formulacv.files.columns import whole_numbers


def read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow as pa
    from pyarrow.dataset import dataset

    found = dataset(path, partitioning="hive")
    # part.2 comes before part.10, and a column that only later parts have is kept.
    files = sorted(found.files, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    schemas = [found.schema, *(part.physical_schema for part in found.get_fragments())]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    table = dataset(files, schema, partitioning="hive", partition_base_dir=path.as_posix()).to_table()
    frame = table.to_pandas(date_as_object=False)
    for name, kind in zip(schema.names, schema.types, strict=True):
        if name not in frame:
            continue
        if pa.types.is_decimal(kind):
            frame[name] = frame[name].astype(float)
        elif pa.types.is_boolean(kind) and table[name].null_count:
            frame[name] = frame[name].astype("boolean")
        elif pa.types.is_int64(kind) and frame[name].dtype == float:
            frame[name] = whole_numbers(pd.Series(pd.Int64Dtype().__from_arrow__(table[name]))).array
    named = [name for name in frame.index.names if name and name not in frame and name[:2] != "__"]
    frame = frame.reset_index(named)
    return frame.reset_index(drop=True) if path.is_dir() and frame.index.dtype.kind == "i" else frame
