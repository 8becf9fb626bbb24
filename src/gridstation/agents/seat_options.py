"""How an agent program is started for a person to talk to. Every vendor's flag is a value, never code in a verb."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.errors import nearest
from gridstation.config import ConfigError, EnvironmentConfig

# The placeholders that each setting may hold. Other braces, such as those of a JSON argument, stay as they are.
PLACEHOLDERS = {
    "role_asset": ("seat",),
    "role_args": ("seat", "role"),
    "memory_dir_args": ("seat", "disc", "disc_json"),
    "prompt_args": ("prompt",),
}
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


class SeatOptions(Struct, frozen=True):
    role_asset: str = ".claude/agents/{seat}.md"
    """Where a seat's role is defined, from the home."""
    role_args: tuple[str, ...] = ()
    """Without any, the role opens the first prompt."""
    memory_dir_args: tuple[str, ...] = ()
    prompt_args: tuple[str, ...] = ("{prompt}",)
    prime_mode: Literal["hook", "prompt"] = "prompt"
    hook_files: tuple[str, ...] = ()
    """Where the program reads hooks, from the home. If none of them runs `prime`, the prompt has to."""
    driven_args: tuple[str, ...] = ()
    """Given to the station's steps and not to a seat: what makes the program run without a person."""

    def configured(self, config: EnvironmentConfig, setting: str) -> "SeatOptions":
        """Return these options with the environment's settings on top. Refuse an unknown placeholder."""
        settings = {name: getattr(config, name, None) for name in self.__struct_fields__}
        given = {name: value for name, value in settings.items() if value is not None}
        for name in given.keys() & PLACEHOLDERS.keys():
            words = [given[name]] if isinstance(given[name], str) else given[name]
            for used in _PLACEHOLDER.findall(" ".join(words)):
                if used not in PLACEHOLDERS[name]:
                    raise ConfigError(f"{setting}.{name}", f"cannot hold {{{used}}}", nearest(used, PLACEHOLDERS[name]))
        if "prompt_args" in given and "{prompt}" not in " ".join(given["prompt_args"]):
            raise ConfigError(f"{setting}.prompt_args", "has no {prompt}", 'Write it like: ["--prompt", "{prompt}"]')
        return replace(self, **given)


def fill_placeholders(words: Iterable[str], values: Mapping[str, str]) -> list[str]:
    """Fill the placeholders in the words. It takes one pass, so that braces in a value stay text."""
    values = {**values, "disc_json": msgspec.json.encode(values.get("disc")).decode()}
    return [_PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), word) for word in words]
