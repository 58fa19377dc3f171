"""The features that make one Source of another, each in a module or a package of its own."""
