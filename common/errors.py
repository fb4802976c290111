"""The one exception that is shown to users without a traceback."""

from collections.abc import Sequence
from importlib.util import find_spec


class InputError(ValueError):
    """A file, table or option cannot be used. The message says which, why, and what to do."""


def refuse_all(heading: str, problems: Sequence[str]) -> None:
    """Raise one error that lists every problem, if there are any."""
    if problems:
        raise InputError("\n  ".join([heading, *problems]))


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(f"This needs the '{extra}' extra. Run: pip install {' '.join(missing)}")


def find_input_error(
    error: BaseException | None, kinds: tuple[type[Exception], ...] = (InputError,)
) -> BaseException | None:
    """The error of one of these kinds behind `error`. MONAI wraps whatever a config item or a transform raises."""
    while error is not None and not isinstance(error, kinds):
        error = error.__cause__
    return error
