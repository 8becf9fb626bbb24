"""Serves the tools on standard input and output, through the official SDK."""

import asyncio
from collections.abc import Callable
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from gridstation.base.version import __version__
from gridstation.mcp_server.tools import INSTRUCTIONS, call_tool, input_schema, tools
from gridstation.packs.grid import Grid


async def serve(load: Callable[[], Grid]) -> None:
    """Serve until the client closes its end."""

    async def on_list_tools(context: Any, request: Any) -> types.ListToolsResult:
        listed = [
            types.Tool(
                name=name,
                description=operation.help,
                input_schema=input_schema(operation),
                annotations=types.ToolAnnotations(read_only_hint=not operation.writes, open_world_hint=False),
            )
            for name, operation in tools().items()
        ]
        return types.ListToolsResult(tools=listed)

    async def on_call_tool(context: Any, request: types.CallToolRequestParams) -> types.CallToolResult:
        result = await asyncio.to_thread(call_tool, load, request.name, request.arguments or {})
        return types.CallToolResult(content=[types.TextContent(text=result.text)], is_error=result.is_error)

    server = Server(
        "gridstation",
        version=__version__,
        instructions=INSTRUCTIONS,
        on_list_tools=on_list_tools,
        on_call_tool=on_call_tool,
    )
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
