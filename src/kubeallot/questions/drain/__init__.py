"""`drain`: whether nodes can be drained, and where their pods go."""
