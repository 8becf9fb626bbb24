"""Names what is wrong in a grid.toml that did not parse or convert, with the nearest valid key or value."""

import re
from typing import Any

import msgspec
import msgspec.inspect

from gridstation.base.errors import GridError, nearest
from gridstation.base.text import one_line, parse_duration
from gridstation.config import Config, ConfigError


def syntax_mistake(text: str, error: Exception) -> GridError:
    """Return the error for invalid TOML. It shows the line in ASCII, to expose a look-alike space or quote."""
    problem = f"grid.toml is not valid TOML: {error}."
    if not (place := re.search(r"at line (\d+)", str(error))):
        return GridError(problem, "Correct the file.")
    line = text.split("\n")[int(place[1]) - 1].encode("ascii", "namereplace").decode()
    return GridError(problem, f"Correct that line: {one_line(_without_addresses(line))}")


def _without_addresses(text: str) -> str:
    """Cut each URL after its scheme. One for `notify` holds a secret, and a refusal may end up in a log."""
    return re.sub(r"""://[^\s"'\\]+""", "://...", text)


def first_mistake(table: dict[str, Any]) -> ConfigError | None:
    return _first_mistake(table, msgspec.inspect.type_info(Config), "")


def _first_mistake(table: dict[str, Any], info: msgspec.inspect.Type, prefix: str) -> ConfigError | None:
    """Walk the table beside its type, because msgspec's own message names neither table keys nor alternatives."""
    if isinstance(info, msgspec.inspect.DictType):
        children = dict.fromkeys(table, info.value_type)
    else:
        assert isinstance(info, msgspec.inspect.StructType)
        children = {known.name: known.type for known in info.fields}
        if unknown := table.keys() - children.keys():
            key = min(unknown)
            return ConfigError(prefix + key, "is not a setting", nearest(key, children))
        for known in info.fields:
            if known.required and known.name not in table:
                return ConfigError(prefix + known.name, "is missing", f"Add it under [{prefix.rstrip('.')}].")
    for key, value in table.items():
        if mistake := _mistake_in(value, children[key], prefix + key):
            return mistake
    return None


def _mistake_in(value: object, info: msgspec.inspect.Type, setting: str) -> ConfigError | None:
    kinds = msgspec.inspect
    shown = f"cannot be {one_line(_without_addresses(msgspec.json.encode(value).decode()), 60)}"
    if isinstance(info, kinds.UnionType):
        tables = [kind for kind in info.types if isinstance(kind, kinds.StructType) and isinstance(value, dict)]
        return _mistake_in(value, (tables or info.types)[0], setting)
    match info, value:
        case ((kinds.StructType() | kinds.DictType()), dict(table)):
            return _first_mistake(table, info, setting + ".")
        case kinds.LiteralType(values=choices), _ if value not in choices:
            return ConfigError(setting, shown, nearest(str(value), map(str, choices)))
        case kinds.VarTupleType(item_type=item), list(items):
            mistakes = (_mistake_in(entry, item, f"an entry of {setting}") for entry in items)
            return next(filter(None, mistakes), None)
    expected = _unmet_expectation(value, info)
    return ConfigError(setting, shown, f"Set it to {expected}.") if expected else None


def _unmet_expectation(value: object, info: msgspec.inspect.Type) -> str | None:
    kinds = msgspec.inspect
    match info:
        case kinds.StructType() | kinds.DictType():
            return "a table"
        case kinds.VarTupleType():
            return 'a list, such as ["one", "two"]'
        case kinds.BoolType() if not isinstance(value, bool):
            return "true or false"
        case kinds.IntType(ge=least) if type(value) is not int or value < (least or 0):
            return f"a whole number, {least} or more"
        case kinds.FloatType() if isinstance(value, bool) or not (isinstance(value, int | float) and value >= 0):
            return "a number, 0 or more"
        case kinds.StrType(min_length=least) if not isinstance(value, str) or len(value) < (least or 0):
            return "text in quotes"
        case kinds.CustomType() if not (isinstance(value, str) and parse_duration(value)):
            return 'a duration such as "90s", "10m" or "2h"'
    return None
