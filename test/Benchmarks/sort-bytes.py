# RUN: %python %s
"""A long sort moves no more bytes than CUB's radix sort of keys with 32-bit positions must.

That reads the keys once to count them. For each byte of the key it then reads and writes both, and
zeroes, writes and reads a word for each digit of each tile.
"""

from benchmarks.sort import table

#: The keys in a tile of CUB's on an H100, by their width.
TILES = {2: 8704, 4: 8832, 8: 5760}

for element, length, dynamic in (
    ("i64", 16384, False),  # By searching.
    ("f32", 200_000, False),  # By two merges.
    ("i64", 200_000, False),
    ("bf16", 140_000, False),  # By radix passes.
    ("f32", 40_000, True),
    ("i64", 40_000, True),
):
    keys = table.draw(element, length)
    outcome, width = table.sort(keys, element, dynamic), keys.itemsize
    assert outcome.is_stable_sort_of(keys), element
    most = width + width * (2 * (width + 4) + 3 * 256 * 4 / TILES[width])
    assert outcome.moved <= most, (element, length, outcome.moved, most)
