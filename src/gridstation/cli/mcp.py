"""grid mcp"""

from importlib.util import find_spec

import click

from gridstation.base.errors import GridError, extra_remedy
from gridstation.cli.options import current_home, home_option, loader


@click.command()
@home_option
def mcp() -> None:
    """Serve the agent in your editor over MCP, on standard input and output.

    The agent can read, search and explain, and file and edit unapproved beads. It cannot approve, answer, merge or
    overrule. Your agent program starts this, so you need not.
    """
    if find_spec("mcp") is None:
        raise GridError("grid mcp needs the mcp extra.", extra_remedy("mcp"))
    import asyncio

    from gridstation.mcp_server.stdio import serve

    load, home = loader(), current_home()
    asyncio.run(serve(lambda: load(home)))
