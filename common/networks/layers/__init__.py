"""The papers' own layers, one to a file."""
