"""Compares the bytes that a long sort moves with those of CUB's radix sort."""
