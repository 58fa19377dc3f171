"""Windows of steps. A row of the source is an episode, and each of its windows becomes a row.

`columns` decides which columns hold steps, `episodes` reads and counts those, `reader` is the
Reader of the windows, and `tensors` gives the tensors their leading dimension.
"""
