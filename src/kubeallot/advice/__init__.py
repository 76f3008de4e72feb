"""Why not, and what would help. It asks the engine and repeats none of its rules."""
