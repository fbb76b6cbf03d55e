"""Starts things in this environment: a user's script or notebook, JupyterLab, and its kernel."""
