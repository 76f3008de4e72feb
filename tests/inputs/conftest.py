from tests.inputs.shop import shop

__all__ = ["shop"]
