"""What answers are made of: results, warnings, kubectl commands, and amounts as people write them."""
