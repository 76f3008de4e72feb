"""From bytes to plain JSON values, however a file was saved."""
