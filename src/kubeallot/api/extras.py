"""The libraries of the optional extras, and how to add them to an installation."""

import shlex
import sys

# As in pyproject.toml. The extra `watch` is another name for `fleet`.
LIBRARIES = {
    "dra": ("cel-expr-python",),
    "fleet": ("aiohttp", "httptools", "uvloop"),
}


def install_hint(extra: str) -> str:
    """Name the libraries and not kubeallot, which is on no package index and may come from anywhere."""
    return f"add it with: {shlex.join([sys.executable, '-m', 'pip', 'install', *LIBRARIES[extra]])}"
