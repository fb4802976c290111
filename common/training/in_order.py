"""Named handlers in a trainer's list."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ignite.engine import Engine


@dataclass
class InOrder:
    """Attaches handlers that are defined elsewhere in a config. `check_properties` allows no bare `@` in the list.

    One that has nothing to attach, as when a variant sets it to null or to a plain loss, is passed over.
    """

    handlers: Sequence[Any]

    def attach(self, engine: Engine) -> None:
        for handler in self.handlers:
            if hasattr(handler, "attach"):
                handler.attach(engine)
