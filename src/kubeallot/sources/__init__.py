"""Reading files and live clusters."""
