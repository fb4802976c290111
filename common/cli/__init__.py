"""The `screening` command."""
