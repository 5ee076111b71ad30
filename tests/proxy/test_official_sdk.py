"""The official Python client and server, with `romdb proxy` between them. ROMDB names the binary."""

import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from mcp import Client, StdioServerParameters, types

ROMDB = os.environ["ROMDB"]
SERVER = Path(__file__).resolve().with_name("server.py")
RULES = '[tool.refund]\napproval_when = "double(args.amount) > 100.0"\n'


async def give_account(context, params):
    return types.ElicitResult(action="accept", content={"number": "DE-1"})


class WithHandshake(unittest.IsolatedAsyncioTestCase):
    """A revision with `initialize`, in which the server sends requests of its own."""

    mode = "legacy"

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.env = os.environ | {"XDG_CONFIG_HOME": str(self.folder / "config")}
        (self.folder / "romdb.toml").write_text(RULES)

    def romdb(self, *args):
        return subprocess.check_output(
            [ROMDB, *args], cwd=self.folder, env=self.env, text=True
        )

    def client(self, wait):
        args = ["proxy", "--wait", wait, "--", sys.executable, str(SERVER)]
        proxy = StdioServerParameters(
            command=ROMDB, args=args, env=self.env, cwd=self.folder
        )
        return Client(proxy, mode=self.mode, elicitation_callback=give_account)

    def events(self, kind):
        lines = self.romdb("events", "stream://proxy/calls", "--raw").splitlines()
        return [event for event in map(json.loads, lines) if event["event"] == kind]

    def refunds(self):
        return (self.folder / "refunds").read_text().splitlines()

    async def first_event(self, kind):
        while not (events := self.events(kind)):
            await asyncio.sleep(0.05)
        return events[0]

    async def test_concurrent_calls_are_recorded_with_their_results(self):
        progress = []

        async def note(done, total, message):
            progress.append(done)

        async with self.client("0s") as client:
            listed = await client.list_tools()
            calls = [
                client.call_tool("look_up", {"order": f"A-{n}"}, progress_callback=note)
                for n in range(8)
            ]
            texts = [each.content[0].text for each in await asyncio.gather(*calls)]
        self.assertEqual([tool.name for tool in listed.tools], ["look_up", "refund"])
        self.assertEqual(texts, [f"A-{n} is paid" for n in range(8)])
        self.assertEqual(progress, [1] * 8)
        orders = {it["id"]: it["arguments"]["order"] for it in self.events("call")}
        results = {
            it["id"]: it["result"]["content"][0]["text"] for it in self.events("result")
        }
        self.assertEqual(results, {n: f"{it} is paid" for n, it in orders.items()})
        self.assertEqual(len(results), 8)

    async def test_an_approval_lets_one_call_through_after_a_restart(self):
        async with self.client("0s") as client:
            small = await client.call_tool("refund", {"amount": 5})
            large = await client.call_tool("refund", {"amount": 500})
        self.assertEqual((small.is_error, large.is_error), (False, True))
        self.romdb("approve", re.search(r"gate (\S+),", large.content[0].text)[1])

        async with self.client("0s") as client:
            approved = await client.call_tool("refund", {"amount": 500})
            again = await client.call_tool("refund", {"amount": 500})
        self.assertEqual(approved.content[0].text, "refunded 500.0")
        self.assertTrue(again.is_error)
        self.assertEqual(self.refunds(), ["5.0 DE-1", "500.0 DE-1"])
        self.romdb("verify", "--deep")

    async def test_a_waiting_call_can_be_cancelled_or_approved(self):
        async with self.client("1h") as client:
            await client.list_tools()
            given_up = asyncio.create_task(client.call_tool("refund", {"amount": 500}))
            gate = (await self.first_event("waiting"))["gate"]
            given_up.cancel()
            await self.first_event("cancelled")

            waiting = asyncio.create_task(client.call_tool("refund", {"amount": 500}))
            self.assertFalse(
                (await client.call_tool("look_up", {"order": "A"})).is_error
            )
            self.romdb("approve", gate)
            self.assertFalse((await waiting).is_error)
        self.assertEqual(self.refunds(), ["500.0 DE-1"])


class WithoutHandshake(WithHandshake):
    """A revision with no `initialize`, in which a call comes back asking for input."""

    mode = "2026-07-28"


if __name__ == "__main__":
    unittest.main()
