"""The file: a header, JSON, arrays and a checksum. docs/internals/format.md lays it out."""

import json
import math
import os
import re
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from fastbag_kernels.compiler.dtypes import Array
from fastbag_kernels.storage.checksum import sum_words
from fastbag_kernels.trees.nodes import ITEM, NODE

from ..inputs.parameters import check_integer
from ..inputs.rows import read_only
from .replacement import open_replacement

FORMAT = 6
MAGIC = b"\x89FASTBAG"
HEADER = struct.Struct("<8s3Q")  # The magic, the format, and the lengths of the JSON and of the file.
WORD = 8
ALIGNMENT = 16
PIECE = 2**18  # Bytes that are read at once, and summed while they are in cache.
RECORDS = {"node": NODE, "item": ITEM}
PLAIN_DTYPE = re.compile(r"[<|][biufcSUMm]\d{1,9}(\[\w+\])?")


class ModelFileError(ValueError):
    """A saved or pickled model is damaged, or comes from a newer release, or is no model at all.

    Examples
    --------
    >>> import os
    >>> import fastbag as fb
    >>> try:
    ...     fb.load(os.devnull)
    ... except fb.ModelFileError as error:
    ...     print(str(error).partition(": ")[2])
    it is not a file that a fastbag model's save wrote
    """


def require_format(number: Any) -> None:
    if check_integer("its format", number, low=1, high=2**64) > FORMAT:
        raise ModelFileError(f"it has format {number}, and this release stops at {FORMAT}: upgrade fastbag")


def write(path: str | os.PathLike[str], document: dict[str, Any], arrays: list[Array]) -> None:
    with open_replacement(path) as file:
        total = n_words = 0
        for piece in _pieces(document, arrays):
            file.write(piece.data)
            total, n_words = total + _sum(piece, n_words), n_words + len(piece) // WORD
        file.write(struct.pack("<Q", total % 2**64))


def _sum(piece: Array, n_words_before: int) -> int:
    words = piece.view(np.uint64)
    return int(sum_words(read_only(words if words.flags.aligned else words.copy()), n_words_before))


def _padded(size: int) -> int:
    return size + -size % ALIGNMENT


def _pieces(document: dict[str, Any], arrays: list[Array]) -> Iterator[Array]:
    """All but the checksum, as bytes in whole words."""
    names = {dtype: name for name, dtype in RECORDS.items()}
    arrays = [np.asarray(array, array.dtype.newbyteorder("<"), order="C") for array in arrays]
    listing = [{"dtype": names.get(array.dtype, array.dtype.str), "shape": array.shape} for array in arrays]
    text = json.dumps({**document, "arrays": listing}, allow_nan=False, separators=(",", ":")).encode()
    text = text.ljust(_padded(len(text)))
    size = HEADER.size + len(text) + sum(_padded(array.nbytes) for array in arrays) + WORD
    yield np.frombuffer(HEADER.pack(MAGIC, FORMAT, len(text), size) + text, np.uint8)
    for array in arrays:
        data = array.reshape(-1).view(np.uint8)
        n_whole = len(data) - len(data) % ALIGNMENT
        yield data[:n_whole]
        yield np.pad(data[n_whole:], (0, -len(data) % ALIGNMENT))


def read(file: BinaryIO) -> tuple[int, dict[str, Any], list[Array]]:
    """The format, the document, and its arrays as views of one buffer."""
    header = file.read(HEADER.size)
    if not header or not MAGIC.startswith(header[: len(MAGIC)]):
        raise ModelFileError("it is not a file that a fastbag model's save wrote")
    if len(header) < HEADER.size:
        raise ModelFileError("it is truncated within its header")
    _, number, n_text, size = HEADER.unpack(header)
    require_format(number)
    if (actual := file.seek(0, os.SEEK_END)) != size or size % WORD:
        raise ModelFileError(f"it is truncated or damaged: it has {actual:,} bytes, and should have {size:,}")

    file.seek(0)
    data, total = np.empty(size // WORD - 1, np.uint64).view(np.uint8), 0
    for start in range(0, len(data), PIECE):
        file.readinto(data[start : start + PIECE].data)  # type: ignore[attr-defined]
        total += _sum(data[start : start + PIECE], start // WORD)
    if file.read(WORD) != struct.pack("<Q", total % 2**64):
        raise ModelFileError("it is damaged: its checksum does not match")

    document = json.loads(data[HEADER.size :][:n_text].tobytes())
    arrays, start = [], HEADER.size + _padded(n_text)
    for entry in document["arrays"]:
        name, shape = entry["dtype"], [check_integer("a length", length) for length in entry["shape"]]
        if name not in RECORDS and not PLAIN_DTYPE.fullmatch(name):
            raise ValueError(f"an array has the type {name!r}")
        dtype = np.dtype(RECORDS.get(name, name))
        n_bytes = dtype.itemsize * math.prod(shape)
        arrays.append(data[start : start + n_bytes].view(dtype).reshape(shape))
        start += _padded(n_bytes)
    if start != len(data):
        raise ValueError("its arrays do not fill it")
    return number, document, arrays
