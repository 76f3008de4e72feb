"""Scenarios for record_scheduling.py. Each module's `scenarios()` yields a name and a scenario."""
