"""Which rows show the same picture, found from their perceptual hashes in near-linear time."""

from collections.abc import Iterable

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scanner.imaging.arrays import Array
from scanner.imaging.hashes import HASH_BITS

COLUMNS = ("row_id", "phash", "phash_mirror", "sha256")
WORDS = HASH_BITS // 64
MAX_DISTANCE = 28  # bits; docs/review.md has the measurements behind it
MIN_SET_BITS = 2 * MAX_DISTANCE  # a blank or very plain picture sets fewer, and is matched by its bytes alone
TABLES = 32  # a pair 28 bits apart meets in one of them 99 times in 100
KEY_BITS = 32
NEIGHBOURS = 6  # each hash is compared with this many of its bucket, so that a crowded bucket stays linear


def group_rows(tables: Iterable[pa.Table]) -> tuple[Array, Array]:
    """The tables' row ids, and for each the smallest row id that shows the same picture."""
    parts = [_words(table) for table in tables]
    row_ids, words, fuzzy = (np.concatenate([part[index] for part in parts]) for index in range(3))
    del parts
    parents = np.arange(len(row_ids))
    # Equal hashes first: a million default avatars then count as one.
    _link(_sorted_keys(_fold(words)), words, parents, 0, 1)
    distinct = np.flatnonzero((parents == np.arange(len(parents))) & fuzzy)
    words, links = words[distinct], np.arange(len(distinct))
    random = np.random.default_rng(0)
    for _ in range(TABLES):
        masks = np.zeros(WORDS, np.uint64)
        for bit in random.choice(64, KEY_BITS, replace=False):
            masks[random.integers(WORDS)] |= np.uint64(1) << np.uint64(bit)
        _link(_sorted_keys(_sample_bits(words, masks)), words, links, MAX_DISTANCE, NEIGHBOURS)
    parents[distinct] = distinct[_roots(links)]
    return row_ids, row_ids[_roots(parents)]


def _unhex(column: pa.ChunkedArray) -> Array:
    """(rows, WORDS); a shorter or missing value is filled up with zeros."""
    digits = pc.ascii_rpad(pc.fill_null(column, ""), 16 * WORDS, "0").to_pylist()
    return np.frombuffer(bytes.fromhex("".join(digits)), np.uint64).reshape(-1, WORDS)


def _words(table: pa.Table) -> tuple[Array, Array, Array]:
    """Row ids; (rows, 2 * WORDS) uint64 of the hash and the mirror's; and whether those may be matched loosely."""
    row_ids = table["row_id"].to_numpy()
    words = np.hstack([_unhex(table["phash"]), _unhex(table["phash_mirror"])])
    fuzzy = np.bitwise_count(words[:, :WORDS]).sum(1) >= MIN_SET_BITS
    if not fuzzy.all():
        words[~fuzzy] = np.tile(_unhex(table["sha256"])[~fuzzy], 2)
        unread = table["phash"].is_null().to_numpy()  # an error page that many URLs serve is no shared picture
        words[unread] = row_ids[unread, None]
    return row_ids, words, fuzzy


def _fold(words: Array) -> Array:
    return np.asarray(words[:, :WORDS] @ (np.random.default_rng(0).integers(2**64, size=WORDS, dtype=np.uint64) | 1))


def _sorted_keys(keys: Array) -> Array:
    """Keys scrambled into the high bits with each row's index in the low ones, which sorts fastest."""
    bits = np.uint64(len(keys).bit_length())
    keys ^= keys >> np.uint64(32)
    keys *= np.uint64(0x9E3779B97F4A7C15)
    keys >>= bits
    keys <<= bits
    keys |= np.arange(len(keys), dtype=np.uint64)
    keys.sort()
    return keys


@numba.njit(cache=True)
def _sample_bits(words: Array, masks: Array) -> Array:
    """The lesser of the picture's and its mirror's key, which mirroring the picture does not change."""
    keys = np.empty(len(words), np.uint64)
    for row in range(len(words)):
        plain = mirrored = np.uint64(0)
        for word in range(WORDS):
            plain |= words[row, word] & masks[word]
            mirrored |= words[row, word + WORDS] & masks[word]
        keys[row] = min(plain, mirrored)
    return keys


@numba.njit(cache=True, inline="always")
def _root(parents: Array, row: int) -> int:
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return row


@numba.njit(cache=True)
def _roots(parents: Array) -> Array:
    return np.array([_root(parents, row) for row in range(len(parents))], np.int64)


@numba.njit(cache=True, inline="always")
def _differing_bits(words: Array, a: int, b: int, start: int) -> int:
    count = 0
    for word in range(WORDS):
        x = words[a, word] ^ words[b, start + word]
        x -= (x >> np.uint64(1)) & np.uint64(0x5555555555555555)  # the compiler makes one instruction of these lines
        x = (x & np.uint64(0x3333333333333333)) + ((x >> np.uint64(2)) & np.uint64(0x3333333333333333))
        x = (x + (x >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
        count += np.int64((x * np.uint64(0x0101010101010101)) >> np.uint64(56))  # type: ignore[assignment]
    return count


@numba.njit(cache=True)
def _link(keys: Array, words: Array, parents: Array, max_distance: int, neighbours: int) -> None:
    index_mask = np.uint64(1)
    while index_mask < len(keys):
        index_mask = index_mask << np.uint64(1) | np.uint64(1)
    for later in range(1, len(keys)):
        for earlier in range(later - 1, max(-1, later - 1 - neighbours), -1):
            if keys[later] ^ keys[earlier] > index_mask:
                break
            a, b = np.int64(keys[later] & index_mask), np.int64(keys[earlier] & index_mask)
            if min(_differing_bits(words, a, b, 0), _differing_bits(words, a, b, WORDS)) <= max_distance:
                a, b = _root(parents, a), _root(parents, b)
                parents[max(a, b)] = min(a, b)
