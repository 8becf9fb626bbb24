"""Checks the addresses in station.notify. They may hold secrets, so no message here repeats one."""

import logging
import os
from collections.abc import Sequence
from typing import Any

from gridstation.base.errors import GridError, extra_remedy
from gridstation.config import FROM_VARIABLE


def services_of(addresses: Sequence[str]) -> tuple[Any, list[GridError]]:
    """Return Apprise with each usable address, and what is wrong with the others."""
    try:
        import apprise
    except ImportError:
        raise GridError("station.notify needs the notify extra.", extra_remedy("notify")) from None
    # It logs a bad URL whole, which would show as soon as a pack or a host program sets logging up.
    logging.getLogger("apprise").disabled = True
    sender = apprise.Apprise()
    problems = []
    for number, address in enumerate(addresses, 1):
        variable = address.removeprefix(FROM_VARIABLE)
        is_named = variable != address and variable.isidentifier()
        url = os.environ.get(variable, "") if is_named else address
        if not url:
            problem = f"station.notify names {variable}, which is not set."
            problems.append(GridError(problem, "Set it where the station starts."))
        elif url.startswith(FROM_VARIABLE) or not sender.add(url):
            remedy = f"Correct {variable}." if is_named else "Correct it in grid.toml."
            problems.append(GridError(f"Entry {number} of station.notify is no Apprise URL.", remedy))
    return sender, problems


def check_notify(addresses: Sequence[str]) -> str | GridError:
    """Return a summary or a warning, for `doctor`. Raise if Apprise is missing. Nothing is sent."""
    problems = services_of(addresses)[1]
    if problems:
        return GridError(" ".join(one.problem for one in problems), problems[0].remedy)
    if all(address.startswith(FROM_VARIABLE) for address in addresses):
        return "Apprise knows each address."
    return 'Apprise knows each address. Agents can read grid.toml, so write one with a secret as "env:NAME".'
