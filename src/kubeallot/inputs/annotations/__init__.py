"""The annotations in which a fleet states its nodes' hardware and its pods' assignments."""
