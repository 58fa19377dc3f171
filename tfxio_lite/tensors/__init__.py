"""Turns RecordBatches into dense, sparse and ragged tensors.

A tensor goes through these forms:

    Representation  TFMD's proto, which users hold   builders, composites, representations
    Description     its plain form                   description, proto_form, stored_form
    CompiledTensor  checked against its columns      compiling, column, conversion, ops, images
    packet          one batch's flat arrays          plan, mapping
    arrays          NumPy's views of those           values, labels

`adapter` runs the same plan on a user's own batches and requests, and `fitting` runs it for `Fit`.
"""
