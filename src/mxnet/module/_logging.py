"""Modules log through the ``logging`` module itself by default, which cannot be pickled."""

import logging
from typing import Any


class HasLogger:
    logger: Any

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"logger": logging.getLogger()} if self.logger is logging else {})
