"""JSON Lines files. Start at `json_format`."""
