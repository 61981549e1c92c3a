"""Loggers whose lines give the level, time, process and place of each message."""

import logging
import warnings
from logging import CRITICAL, DEBUG, ERROR, INFO, NOTSET, WARNING

__all__ = ["CRITICAL", "DEBUG", "ERROR", "INFO", "NOTSET", "WARNING", "getLogger", "get_logger"]

_FORMAT = "%(levelname).1s%(asctime)s %(process)d %(pathname)s:%(funcName)s:%(lineno)d] %(message)s"
_prepared: set[str] = set()


def get_logger(
    name: str | None = None, filename: str | None = None, filemode: str | None = None, level: int = WARNING
) -> logging.Logger:
    """Return a logger. The first call for a name sets its level, and sends it to ``filename`` or standard error."""
    logger = logging.getLogger(name)
    if name is not None and name not in _prepared:
        _prepared.add(name)
        handler = logging.FileHandler(filename, filemode or "a") if filename else logging.StreamHandler()
        handler.setFormatter(logging.Formatter(_FORMAT, "%m%d %H:%M:%S"))
        logger.addHandler(handler)
        logger.setLevel(level)
    return logger


def getLogger(
    name: str | None = None, filename: str | None = None, filemode: str | None = None, level: int = WARNING
) -> logging.Logger:
    """An older spelling of ``get_logger``."""
    warnings.warn("Use get_logger instead of getLogger.", DeprecationWarning, stacklevel=2)
    return get_logger(name, filename, filemode, level)
