"""A class on JupyterHub. See docs/classroom.md."""
