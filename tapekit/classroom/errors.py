class ClassroomError(Exception):
    """Its message names the cause and what to do about it."""
