"""The Source: a frozen value that says where rows are, how they are read, and their tensors."""
