"""The lessons: handing them out, and the small models and data that they use."""
