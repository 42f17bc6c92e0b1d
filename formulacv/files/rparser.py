"""Parses R's binary files with rdata, past the kinds of object that it does not know.

A workspace holds more than data. A `glm`, for one, has functions whose arguments were never given values.
"""

import bz2
import gzip
import lzma
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rdata.parser import DEFAULT_ALTREP_MAP, RData, RObject, parse_data
from rdata.parser._parser import BYTECODE_SPECIAL_SET
from rdata.parser._xdr import ParserXDR

_COMPRESSIONS: dict[bytes, Callable[[bytes], bytes]] = {
    b"\x1f\x8b": gzip.decompress,
    b"BZh": bz2.decompress,
    b"\xfd7zXZ": lzma.decompress,
}
# For each type that rdata lacks, one that it has and that is stored in the same way.
_STAND_INS = {
    252: 253,  # The unbound value, as the global environment.
    250: 253,  # The base namespace, likewise.
    248: 249,  # A package's environment, as a namespace.
    24: 9,  # A raw vector, as a string.
}
_BYTECODE_TYPES = {kind.value for kind in BYTECODE_SPECIAL_SET}


class _Parser(ParserXDR):
    # Whether the next integer starts an object. Its last byte is then the object's type.
    at_header = False

    def parse_R_object(
        self,
        reference_list: list[RObject] | None = None,
        bytecode_rep_list: list[RObject | None] | None = None,
        info_int: int | None = None,
    ) -> RObject:
        self.at_header = info_int not in _BYTECODE_TYPES
        return super().parse_R_object(reference_list, bytecode_rep_list, info_int)

    def parse_int(self) -> int:
        value = super().parse_int()
        if self.at_header:
            self.at_header = False
            kind = value & 0xFF
            value += _STAND_INS.get(kind, kind) - kind
        return value


@contextmanager
def _deep_recursion() -> Iterator[None]:
    """R saves a workspace's objects, and a formula's terms, as a chain, and rdata recurses at each link."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, 20_000))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


@_deep_recursion()
def parse_saved(file: Path) -> RData:
    """What `save` or `saveRDS` wrote."""
    content = file.read_bytes()
    for magic, decompress in _COMPRESSIONS.items():
        if content.startswith(magic):
            content = decompress(content)
    # R's default format. The others, such as ascii = TRUE, are rare.
    header = re.match(rb"(RDX[23]\n)?X\n", content)
    if header:
        body = memoryview(content)[header.end() :]
        return _Parser(body, expand_altrep=True, altrep_constructor_dict=DEFAULT_ALTREP_MAP).parse_all()
    return parse_data(content, extension=file.suffix.lower() or None)
