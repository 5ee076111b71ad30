"""Drives the MCP server whose command line is given, knowing only what its tools say.

It starts from `tree`, proposes a faulty plan, mends it from the error alone, and proposes it again.
"""

import asyncio
import json
import os
import re
import sys

from mcp import ClientSession, StdioServerParameters, stdio_client


async def explore(session):
    async def tool(name, fails=False, **arguments):
        result = await session.call_tool(name, arguments)
        text = result.content[0].text
        assert bool(result.is_error) == fails, text
        return text

    async def invoke(path, operation, fails=False, **arguments):
        text = await tool(
            "invoke", fails, path=path, operation=operation, arguments=arguments
        )
        return json.loads(text)

    tools = await session.list_tools()
    assert [each.name for each in tools.tools] == ["tree", "inspect", "invoke"]

    tree = await tool("tree")
    (plans,) = re.findall(r'^ *"([^"]+)".*\[.*\bpropose\b.*\]$', tree, re.MULTILINE)
    signatures = await tool("inspect", path=plans)
    assert "guide(" in signatures and "propose(" in signatures, signatures

    guide = await invoke(plans, "guide")
    name = f"dsl://{guide['namespaces'][0]}/first"
    misspelt = guide["capabilities"][0]["name"] + "r"
    plan = json.loads(guide["example"])
    plan["steps"].append({"type": "CallCapability", "name": misspelt})

    error = await invoke(plans, "propose", fails=True, id=name, plan=json.dumps(plan))
    assert misspelt in error["message"], error
    step, field = re.fullmatch(r"\$\.steps\[(\d+)\]\.(\w+)", error["path"]).groups()
    plan["steps"][int(step)][field] = re.search("`(.+)`", error["help"])[1]

    saved = await invoke(plans, "propose", id=name, plan=json.dumps(plan))
    assert saved["created"], saved
    content = await invoke(saved["entry"], "read", expect=saved["digest"])
    assert content["text"] == json.dumps(plan), content
    await tool("invoke", fails=True, path=saved["entry"], operation="start")


async def main():
    server = StdioServerParameters(
        command=sys.argv[1], args=sys.argv[2:], env=dict(os.environ)
    )
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        await explore(session)


if __name__ == "__main__":
    asyncio.run(main())
