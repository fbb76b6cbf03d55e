"""Runs edited source without harming the user's state: toggles, proven fixes and numerical checks."""
