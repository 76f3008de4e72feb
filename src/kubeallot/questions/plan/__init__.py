"""Many resizes at once: which pods they mean, in what order to send them, and how each ends."""
