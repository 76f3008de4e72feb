"""API objects that stay plain JSON until a question needs them."""

from typing import Any

import msgspec


class Document(msgspec.Struct, frozen=True):
    """An object left as plain JSON until a question needs it, with the file to name in errors."""

    kind: str
    plain: dict[str, Any]
    file: str = ""

    @property
    def name(self) -> str:
        return self._metadata("name")

    @property
    def namespace(self) -> str:
        return self._metadata("namespace")

    def _metadata(self, field: str) -> str:
        return str((self.plain.get("metadata") or {}).get(field) or "")
