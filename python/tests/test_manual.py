"""The Python examples of the manual run, page by page, each in an empty folder."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CORE_PAGES = ["README.md", "python/README.md", "docs/tutorial.md", "docs/python.md"]
FRAMEWORK_PAGES = ["docs/langgraph.md", "docs/agent-sdks.md"]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def test_every_page_with_an_example_of_the_package_is_listed():
    pages = [ROOT / "README.md", ROOT / "python/README.md", *ROOT.glob("docs/*.md")]
    assert {str(page.relative_to(ROOT)) for page in pages if "romdb" in "".join(examples(page))} == {
        *CORE_PAGES,
        *FRAMEWORK_PAGES,
    }


@pytest.mark.parametrize(
    "page", [*CORE_PAGES, *(pytest.param(page, marks=pytest.mark.frameworks) for page in FRAMEWORK_PAGES)]
)
def test_the_examples_run(page):
    Path("examples.py").write_text("\n".join(examples(ROOT / page)))
    ended = subprocess.run([sys.executable, "examples.py"], capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stderr


@pytest.mark.parametrize(
    ("module", "framework", "extra"),
    [
        ("langgraph", "langgraph", "langgraph"),
        ("openai_agents", "agents", "openai-agents"),
        ("claude_agent_sdk", "claude_agent_sdk", "claude-agent-sdk"),
    ],
)
def test_an_adapter_without_its_framework_names_its_extra(module, framework, extra):
    program = f"import sys; sys.modules[{framework!r}] = None; import romdb.{module}"
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert f"pip install 'romdb[{extra}]'" in ended.stderr
