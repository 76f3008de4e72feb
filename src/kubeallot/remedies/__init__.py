"""What would help a resize that does not go through. Each remedy is run through the engine first."""
