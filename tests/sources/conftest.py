from tests.sources.shop import shop

__all__ = ["shop"]
