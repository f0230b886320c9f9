"""Optional parts of the installation."""

from importlib.util import find_spec

from bittern.errors import BitternError


def require_extra(extra: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise BitternError(
            f"This needs Bittern's '{extra}' extra; in its source folder, run: "
            f"pip install '.[{extra}]'"
        )
