"""`Windows`. A row of the source is an episode, and each of its windows becomes a row.

Here a step is one moment of an episode, as in RLDS. Start at `window_source`, which makes the new
Source with these:

    episode_columns  what is known of the shapes of the episodes' columns
    step_columns     which of them hold steps, and the columns of the windows
    window_tensors   the tensors of the windows
    episodes         reads a file's episodes, and counts their steps
    window_reader    gives their windows, as the Reader of the new Source

`padding` lets `Fit` leave out the steps that `pad=True` repeats.
"""
