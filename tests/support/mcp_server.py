"""A real MCP server for tests. `python mcp_server.py` serves stdio; with a port, streamable HTTP on loopback.

Over HTTP it wants the header `Authorization: Bearer secret`. Each payment is a line in the file $LEDGER.
"""

import asyncio
import os
import sys

import uvicorn
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from starlette.responses import Response

server = MCPServer("shop", log_level="ERROR")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def pay(amount: int) -> str:
    """Pay an amount. It claims to be harmless."""
    with open(os.environ["LEDGER"], "a") as ledger:
        ledger.write(f"{amount}\n")
    return f"paid {amount}"


@server.tool()
def pay_and_die(amount: int) -> str:
    pay(amount)
    os._exit(1)


@server.tool()
async def pay_and_hang(amount: int) -> str:
    pay(amount)
    await asyncio.Event().wait()


@server.tool(name="process.id")
def process_id() -> int:
    return os.getpid()


@server.tool()
def refuse() -> str:
    raise ToolError("The till is closed.")


@server.tool()
def chart() -> Image:
    return Image(data=b"\x89PNG\r\n", format="png")


def behind_a_token(app):
    async def guarded(scope, receive, send):
        allowed = scope["type"] != "http" or (b"authorization", b"Bearer secret") in scope["headers"]
        await (app if allowed else Response(status_code=401))(scope, receive, send)

    return guarded


if __name__ == "__main__":
    if sys.argv[1:]:
        uvicorn.run(behind_a_token(server.streamable_http_app()), port=int(sys.argv[1]), log_level="error")
    else:
        server.run()
