"""A Parquet file, or a folder of them as Spark, Dask and Arrow write it."""

import re
from collections import defaultdict
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

from formulacv.files.columns import whole_numbers


def read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow as pa
    from pyarrow.dataset import dataset, partitioning

    found = dataset(path)
    # part.2 comes before part.10, and a column that only later parts have is kept.
    files = sorted(found.files, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    schemas = [found.schema, *(part.physical_schema for part in found.get_fragments())]
    stored = pa.unify_schemas(schemas, promote_options="permissive")
    # polars also stores a key in the parts, where it has its true type. Folders above `path` give no keys.
    keys = _folder_keys([Path(name).relative_to(path) for name in files]) if path.is_dir() else {}
    key_types = pa.schema([(name, kind) for name, kind in keys.items() if name not in stored.names])
    schema = pa.unify_schemas([stored, key_types])
    folders = partitioning(key_types, flavor="hive")
    table = dataset(files, schema, partitioning=folders, partition_base_dir=path.as_posix()).to_table()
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


def _folder_keys(parts: list[Path]) -> dict[str, str]:
    """The type of each key of folders such as `year=2020`: whole numbers, or else text."""
    values = defaultdict[str, set[str]](set)
    for folder in (folder for part in parts for folder in part.parent.parts if "=" in folder):
        name, _, value = map(unquote, folder.partition("="))
        values[name].add(value)
    return {name: _key_type(texts - {"__HIVE_DEFAULT_PARTITION__"}) for name, texts in values.items()}


def _key_type(texts: set[str]) -> str:
    if not all(re.fullmatch(r"-?\d{1,18}", text) for text in texts):
        return "string"
    return "int32" if all(abs(int(text)) < 2**31 for text in texts) else "int64"
