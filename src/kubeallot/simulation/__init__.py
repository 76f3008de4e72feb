"""A cluster whose components are wired together, so that a question can try something on it."""
