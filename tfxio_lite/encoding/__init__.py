"""The common Arrow encoding, in which every format hands out its rows.

- A feature is a `large_list` column. A scalar is a list of one value, a missing feature is a null
  list, and a feature with no values is an empty list. A feature that never has a type is `null`.
- With a TFMD schema, values are int64, float32 or large_binary. Without one, float64 and uint64
  stay too, and a table's field metadata keeps the source type and shape, for `unwrap` to restore.
- A struct is a `large_list<struct>` whose fields follow the same rules. A map is a list of
  `key`, `value` structs.
- Sequence features are the fields of one struct column, `##SEQUENCE##`, each a list of lists.
- Columns are matched by name, and a column that a file or batch lacks is all null.

`types` and `tfmd` give the encoded schema of a table and of a TFMD schema, and `unify` merges such
schemas. `casts` brings arrays into the encoding, `joining` brings batches under one schema, and
`unwrapping` takes them out again, as `plain` does for a whole stream. `selecting` takes some of
their columns. `columns` has the list and struct functions that all these use. `shapes` finds the
shapes in other libraries' metadata, and `decimals` makes numbers of long decimals.

Three modules suit Arrow's types to a consumer: `native` to the C++ core, `layouts` to pyarrow's
kernels, and `spark_types` to Spark.
"""
