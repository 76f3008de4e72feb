"""The API server's part in creating and resizing a pod. `rules.PodRules` is the way in."""
