"""`DecodeFunction`: the tensors, made of stock operations. Start at `decode_function`."""
