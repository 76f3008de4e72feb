"""From plain values and dumps to the API objects of a snapshot."""
