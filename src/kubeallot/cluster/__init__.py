"""The API server's part over many nodes, what-ifs and replay."""
