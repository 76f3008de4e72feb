"""Selectors in CEL. Only this package imports the library of the `dra` extra."""
