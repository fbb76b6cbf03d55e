"""The notebook widgets and magics."""
