"""The Source: a frozen value that says where rows are, how they are read, and their tensors.

Start at `source`. `indexing` gives it its first row counts, and `fingerprint` its digests.
`selection` finds the columns that a caller names, and `access` reaches the Source of a TFXIO.
"""
