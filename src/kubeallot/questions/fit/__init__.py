"""Whether nodes admit a new pod, where it lands, and if they do not, why and what would help."""
