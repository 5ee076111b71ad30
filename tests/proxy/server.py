"""An MCP server for test_official_sdk.py. It notes each refund in the file `refunds`."""

import asyncio
from pathlib import Path
from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Elicit, Resolve
from pydantic import BaseModel

server = MCPServer("shop")


class Account(BaseModel):
    number: str


def ask_for_account() -> Elicit[Account]:
    return Elicit("To which account?", Account)


@server.tool()
async def look_up(order: str, context: Context) -> str:
    await context.report_progress(1, 2)
    await asyncio.sleep(0.05)
    return f"{order} is paid"


@server.tool()
def refund(amount: float, account: Annotated[Account, Resolve(ask_for_account)]) -> str:
    with Path("refunds").open("a") as refunds:
        print(amount, account.number, file=refunds)
    return f"refunded {amount}"


server.run()
