"""The one path from bytes to a row. It knows nothing of Ray or of where bytes come from."""
