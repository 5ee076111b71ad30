"""An MCP server for test_tools.py. It notes each start and each call in the file `events`."""

import os
import time
from pathlib import Path
from typing import Any, cast

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

server = MCPServer("shop")


def note(event: str) -> None:
    with Path("events").open("a") as events:
        print(event, file=events)


class Order(BaseModel):
    amount: float
    items: list[str]
    coupon: str | None = None


@server.tool()
def look_up(order: str) -> Order:
    note("look_up")
    if order != "17":
        raise ToolError(f"there is no order {order}")
    return Order(amount=12.5, items=["tea", "cup"])


@server.tool(structured_output=False)
def refund(
    amount: float, items: list[str], key: str, days: int = 0, notify: bool = False
) -> str:
    note(f"refund {key}")
    return f"{amount} for {' and '.join(items)} in {days} days, notify={notify}"


@server.tool(structured_output=False)
def echo_types(
    count: int | None, flag: bool, label: str, options: dict[str, int]
) -> str:
    return repr([count, flag, label, options])


@server.tool()
def flaky(key: str, how: str) -> str:
    """Hangs or exits on its first call."""
    is_first = key not in Path("events").read_text()
    note(f"flaky {key}")
    if is_first and how == "exit":
        os._exit(1)
    if is_first:
        time.sleep(600)
    return "done"


@server.tool(structured_output=False)
def fill(mebibytes: int) -> str:
    return "x" * (mebibytes << 20)


@server.tool()
def own_variables() -> list[str]:
    return [name for name in os.environ if name.startswith("ROMDB_")]


@server.tool()
def pay_badly() -> Order:
    """Acts, and then returns what its output schema forbids."""
    note("paid")
    return cast(Order, {"amount": "lots"})


@server.tool()
def whereabouts(context: Context) -> list[str]:
    """The revision of the request, and the seed in its `_meta`."""
    request = context.request_context
    meta = cast(dict[str, Any], request.meta)
    return [request.protocol_version, str(meta["romdb/environment"]["seed"])]


note("start")
Path("pid").write_text(str(os.getpid()))
server.run()
