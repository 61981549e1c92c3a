"""The operators. Each module under ``families`` registers its own when it is imported."""

import importlib
import pkgutil

from reglue.ops import families

for _family in pkgutil.walk_packages(families.__path__, f"{families.__name__}."):
    importlib.import_module(_family.name)
