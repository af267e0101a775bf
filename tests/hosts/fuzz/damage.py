"""Damages a saved model and gives it a correct checksum, so that the loader's other checks are reached.

It relies only on the documented layout of the file: a header, JSON, padded arrays and a checksum.
"""

import json
import math
import struct

import numpy as np

HEADER = struct.Struct("<8s3Q")  # The magic, the format, and the lengths of the JSON and of the file.
ALIGNMENT = 16
RECORD = np.dtype("<f8,<u4,<i4")  # A node or an item.
ODD_NUMBERS = -1, 0, 1, 64, 2**31 - 1, -(2**31), 2**62, 0.5, np.nan, np.inf
ODD_VALUES = None, -1, 0, 1, 2, 3, 10**30, 0.5, True, "", "x", [], {}


def _padded(size):
    return size + -size % ALIGNMENT


def take_apart(contents):
    """A file's JSON document, and the bytes of its arrays."""
    end = HEADER.size + HEADER.unpack_from(contents)[2]
    return json.loads(contents[HEADER.size : end]), bytearray(contents[end:-8])


def put_together(original, document, data):
    """A file with the format of `original`, and with correct lengths and checksum."""
    text = json.dumps(document, separators=(",", ":")).encode()
    body = text.ljust(_padded(len(text))) + data
    magic, number, _, _ = HEADER.unpack_from(original)
    body = HEADER.pack(magic, number, _padded(len(text)), HEADER.size + len(body) + 8) + body
    words = np.frombuffer(body, "<u8") + 0x9E3779B97F4A7C15 * np.arange(1, len(body) // 8 + 1, dtype="u8")
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        words = (words ^ words >> shift) * factor
    return body + struct.pack("<Q", words.sum())


def _pick(rng, options):
    return options[rng.integers(len(options))]


def _numeric_fields(document, data):
    """A writable view of each array of numbers in `data`, and of each field of its records."""
    start = 0
    for entry in document["arrays"]:
        dtype = RECORD if entry["dtype"] in ("node", "item") else np.dtype(entry["dtype"])
        array = np.frombuffer(data, dtype, math.prod(entry["shape"]), start)
        start += _padded(array.nbytes)
        fields = [array[name] for name in dtype.names or [...]]
        yield from (field for field in fields if field.size and field.dtype.kind in "iuf")


def change_a_number(rng, document, data):
    values = _pick(rng, list(_numeric_fields(document, data)))
    place = rng.integers(len(values))
    near = (
        _pick(rng, values),
        values[place].item() + _pick(rng, (-2, -1, 1, 2)),
        len(values),
        -len(values) - 1,
    )
    with np.errstate(all="ignore"):
        values[place] = np.array(_pick(rng, (*near, *near, *ODD_NUMBERS))).astype(values.dtype)


def flip_a_bit(rng, document, data):
    data[rng.integers(len(data))] ^= 1 << int(rng.integers(8))


def remove_bytes(rng, document, data):
    start = ALIGNMENT * rng.integers(len(data) // ALIGNMENT)
    del data[start : start + ALIGNMENT]


def _entries(container):
    """Each entry at any depth of a JSON value, as its container and its key."""
    for key in range(len(container)) if isinstance(container, list) else container:
        yield container, key
        if isinstance(container[key], list | dict):
            yield from _entries(container[key])


def change_an_entry(rng, document, data):
    entries = list(_entries(document))
    (container, key), (other, other_key) = _pick(rng, entries), _pick(rng, entries)
    container[key] = json.loads(json.dumps(_pick(rng, (*ODD_VALUES, other[other_key]))))


def remove_an_entry(rng, document, data):
    container, key = _pick(rng, list(_entries(document)))
    del container[key]


CHANGES = change_a_number, change_a_number, flip_a_bit, remove_bytes, change_an_entry, remove_an_entry
