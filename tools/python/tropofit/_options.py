"""Converts keyword arguments to command-line options."""

import datetime
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from . import _core


def _format_option_value(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping):
        return ",".join(f"{name}={column}" for name, column in value.items())
    if isinstance(value, Iterable):
        return ",".join(map(_format_option_value, value))
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def make_options(keywords: Mapping[str, Any], command: _core.Command) -> _core.Options:
    """Parses `keywords`. None keeps the default, and `from_` means `from`. Raises InputError for an unused keyword."""
    options = _core.Options()
    if keywords.get("config") is not None:
        options.read_config(keywords["config"])
    explicit_names = []
    for name, value in keywords.items():
        if value is None or name == "config":
            continue
        explicit_names.append(name.removesuffix("_"))
        if name == "features" and not isinstance(value, str):
            options.features = [str(feature) for feature in value]  # A name may contain a comma.
        else:
            options.set(explicit_names[-1], _format_option_value(value))
    if explicit_names:
        options.check_usage(explicit_names, command)
    return options
