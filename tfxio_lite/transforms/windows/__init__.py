"""`Windows`. A row of the source is an episode, and each of its windows becomes a row.

`window_source` makes the new Source. `step_columns` decides which columns hold steps, `episodes`
reads and counts those, `window_reader` gives the windows, and `window_tensors` their tensors.
"""
