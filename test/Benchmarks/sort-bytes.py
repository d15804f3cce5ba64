# RUN: %python %s
"""A long sort moves fewer bytes than any radix sort of keys with 32-bit positions can.

CUB's reads the keys once to count them, and then reads and writes both for each byte of the key.
"""

from benchmarks.sort import table

# By searching, by radix passes, and by two merges whose lists of chunks are merged too.
for element, length in ("i64", 16384), ("bf16", 200_000), ("f32", 200_000), ("i64", 200_000):
    keys = table.draw(element, length)
    outcome, width = table.sort(keys, element), keys.itemsize
    assert outcome.is_stable_sort_of(keys), element
    assert outcome.moved <= width + width * 2 * (width + 4), (element, length, outcome.moved)
