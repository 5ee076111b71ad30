"""MCP tools as capabilities, through the binary that $ROMDB names. `.ci/checks/mcp-capability` runs this."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROMDB = Path(os.environ["ROMDB"]).resolve()
SERVER = [sys.executable, str(Path(__file__).resolve().with_name("server.py"))]
# The same server, behind a shell that refuses the first request, which is `initialize`.
REFUSE = r"""read -r line; id=${line#*'"id":'}
printf '{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"no"}}\n' "${id%%,*}"
exec "$@"
"""
STATELESS = ["sh", "-c", REFUSE, "sh", *SERVER]


def tool(name, more="", command=SERVER):
    return f'[capability.{name}]\nmcp = {{ command = {json.dumps(command)}, tool = "{name}" }}\n{more}\n'


def call(name, **args):
    return {"type": "CallCapability", "name": name, "args": args}


SHOP = tool("look_up", 'from_value = { order = "id" }') + tool(
    "refund", 'from_value = { amount = "amount", items = "items" }\ncall_id = "key"'
)


class Tools(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.environment = {
            name: text
            for name, text in os.environ.items()
            if not name.startswith("ROMDB_")
        }
        self.romdb(0, "key", "new", "key.pem")
        self.environment["ROMDB_KEY"] = "key.pem"

    def romdb(self, code, *args):
        command = [ROMDB, "--json", *args]
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        self.assertEqual(done.returncode, code, done.stdout + done.stderr)
        return json.loads(done.stdout)

    def start(self, code, config, steps, **value):
        (self.folder / "romdb.toml").write_text(config)
        (self.folder / "plan.json").write_text(
            json.dumps({"type": "Pipeline", "steps": steps})
        )
        plan = f"dsl://t/{os.urandom(8).hex()}"
        self.romdb(0, "put", plan, "plan.json")
        return self.romdb(code, "run", plan, "--input", json.dumps(value))

    def events(self):
        return [
            line.split() for line in (self.folder / "events").read_text().splitlines()
        ]

    def happened(self):
        return " ".join(event[0] for event in self.events())

    def assert_server_is_gone(self):
        self.assertRaises(
            ProcessLookupError, os.kill, int((self.folder / "pid").read_text()), 0
        )

    def test_one_tool_feeds_the_next_and_the_server_starts_once(self):
        run = self.start(
            0, SHOP, [call("look_up"), call("refund", days=3, notify=True)], id="17"
        )
        result = "12.5 for tea and cup in 3 days, notify=True"
        self.assertEqual(
            run["output"],
            {"id": "17", "amount": "12.5", "items": '["tea","cup"]', "result": result},
        )
        self.assertEqual(self.happened(), "start look_up refund")
        self.assertRegex(self.events()[2][1], "^[0-9a-f]{64}$")
        self.assert_server_is_gone()
        self.romdb(0, "verify", "--deep")

    def test_no_server_waits_at_a_gate(self):
        run = self.start(
            3,
            SHOP,
            [call("look_up"), {"type": "Suspend", "reason": "check"}, call("refund")],
            id="17",
        )
        self.assert_server_is_gone()
        self.romdb(0, "approve", run["gate"], "--resume")
        self.assertEqual(self.happened(), "start look_up start refund")

    def test_arguments_take_the_types_of_the_schema(self):
        steps = [call("echo_types", count="7", flag="true", label=7, options={"a": 1})]
        self.assertEqual(
            self.start(0, tool("echo_types"), steps)["output"],
            {"result": "[7, True, '7', {'a': 1}]"},
        )

    def test_a_tool_error_fails_the_call(self):
        run = self.start(1, SHOP, [call("look_up"), call("refund")], id="18")
        self.assertEqual(run["error_code"], "TOOL_ERROR")
        self.assertIn("there is no order 18", run["message"])
        self.assertEqual(self.happened(), "start look_up")

    def test_a_tool_that_acts_and_then_breaks_its_schema_is_in_doubt(self):
        run = self.start(3, tool("pay_badly"), [call("pay_badly")])
        self.assertEqual((run["status"], self.happened()), ("in_doubt", "start paid"))

    def test_the_seed_reaches_a_tool_with_and_without_a_handshake(self):
        for command, revision in [(SERVER, "2025-11-25"), (STATELESS, "2026-07-28")]:
            config = tool("whereabouts", "[environment]\nseed = 42", command)
            output = self.start(0, config, [call("whereabouts")])["output"]
            self.assertEqual(output, {"result": f'["{revision}","42"]'})

    def test_a_call_that_cannot_be_made_fails_and_names_the_cause(self):
        cases = [
            (
                SHOP,
                call("look_up"),
                "`look_up` needs `order`, and the value has no `id`",
            ),
            (
                tool("refund"),
                call("refund", days="soon"),
                "takes `days` as integer, and `soon` is not that",
            ),
            (
                tool("lookup"),
                call("lookup"),
                "has no tool `lookup`; it has echo_types, fill, flaky, look_up",
            ),
            (tool("a", command=["romdb-absent"]), call("a"), "no such program"),
            (
                tool("a", command=[sys.executable, "-c", "import absent"]),
                call("a"),
                "No module named 'absent'",
            ),
            (
                tool("a", 'timeout = "1s"', ["sleep", "600"]),
                call("a"),
                "did not start: no answer within 1s",
            ),
            (tool("a", 'timeout = "1s"', ["yes"]), call("a"), "did not start"),
            (
                tool("a", command=["cat", "/dev/zero"]),
                call("a"),
                "larger than the limit of 64 MiB",
            ),
        ]
        for config, step, words in cases:
            with self.subTest(config):
                run = self.start(1, config, [step])
                self.assertEqual(run["error_code"], "CAPABILITY_FAILED")
                self.assertIn(words, run["message"])
        self.assertEqual(self.happened(), "start start start")

    def test_a_server_that_dies_or_hangs_in_a_call_leaves_it_in_doubt(self):
        for how, words in [("exit", "gave no result"), ("hang", "timed out after 15s")]:
            run = self.start(
                3,
                tool("flaky", 'call_id = "key"\ntimeout = "15s"'),
                [call("flaky", how=how)],
            )
            self.assertEqual(run["status"], "in_doubt")
            self.assertIn(words, run["message"])
            self.assert_server_is_gone()
            self.assertEqual(
                self.romdb(0, "resume", run["run"], "--retry")["output"],
                {"result": "done"},
            )
            self.assertEqual(
                self.events()[-4:],
                [["start"], ["flaky", run["call_in_doubt"]["id"]]] * 2,
            )

    def test_the_limit_on_output_holds_for_each_call(self):
        run = self.start(
            3, tool("fill"), [call("fill", mebibytes=size) for size in (33, 33, 65)]
        )
        self.assertEqual((run["status"], run["replay_log_count"]), ("in_doubt", 2))
        self.assertIn("larger than the limit of 64 MiB", run["message"])

    def test_the_server_is_not_handed_the_key(self):
        self.assertEqual(
            self.start(0, tool("own_variables"), [call("own_variables")])["output"],
            {"result": "[]"},
        )


if __name__ == "__main__":
    unittest.main()
