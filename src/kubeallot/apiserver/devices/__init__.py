"""The API server's part in storing a DRA object. `admission.admit` is the way in."""
