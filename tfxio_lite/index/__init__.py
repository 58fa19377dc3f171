"""What is learnt of a source's files, whatever is read of them. The user's cache keeps it."""
