"""Every screen, at a desk and on a phone, with ordinary text and with hostile text in every stored field."""

import json
import os
import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

SIZES = {"desk": {"width": 1200, "height": 800}, "phone": {"width": 360, "height": 740}}
# Names may hold neither a slash nor a control character.
NAME = "<img src=x onerror=alert(1)>\"'&amp;\u202e\u200b"
TEXT = (
    NAME + '</textarea></title><script>alert(2)</script><a href="https://evil.invalid">here</a> https://evil.invalid '
    "\u2066\u00ad\U000e0041\x1b[2J" + "W" * 300
)
HIDDEN = re.compile("[\u202e\u200b\u2066\u00ad\U000e0041\x1b]")

DEMO_SCREENS = {
    "waiting": "/ui",
    "runs": "/ui/runs?label=customer=4711",
    "run": "/ui/run?id=demo",
    "run-in-doubt": "/ui/run?id=replace-A-17",
    "records": "/ui/records?prefix=material://shop/",
    "search": "/ui/records?text=refund",
    "plan": "/ui/rom?id=dsl://shop/refund",
    "history": "/ui/rom?id=history://agent/chat1",
    "stream": "/ui/stream?id=stream://support/ticket-17",
    "archive": "/ui/archive",
    "empty": "/ui/runs?status=failed",
    "error": "/ui/run?id=nothing",
    "sign-in": "/ui/sign-in",
}


def look_at(page, name):
    """Checks what holds for every page, and saves its picture if that is asked for."""
    expect(page.locator("[data-refresh]")).to_have_count(0)
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png", full_page=True)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"{name} scrolls sideways"
    unnamed = page.locator("input:not([type=hidden]), select, textarea").evaluate_all(
        "all => all.filter(it => !it.labels.length).length"
    )
    assert (page.locator("h1").count(), unnamed) == (1, 0), name


@pytest.mark.parametrize(
    ("size", "scheme"), [("desk", "light"), ("phone", "dark"), ("phone", "light"), ("desk", "dark")]
)
def test_the_demo_fills_every_screen_and_each_fits(demo, size, scheme):
    demo.serve()
    page = demo.visitor(viewport=SIZES[size], color_scheme=scheme)
    page.goto(demo.link)
    red = page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
    assert (red < 128) == (scheme == "dark")
    for name, address in DEMO_SCREENS.items():
        page.goto(address)
        assert page.locator(".empty, .banner.bad").count() == (name in ["empty", "error"]), name
        look_at(page, f"{name}-{size}-{scheme}")


def store_hostile_text(site):
    """Returns the subject's name, and the address of each page that shows some of the text."""

    def write(name, content):
        (site.folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return name

    def toml(text):
        return json.dumps(text, ensure_ascii=False)

    def capability(name, answer, rules):
        command = ["cat", write(f"{name}.json", answer)]
        return f"[capability.{toml(name)}]\ncommand = {toml(command)}\n{rules}\n"

    value, error = {TEXT: TEXT}, {"error": {"code": TEXT, "message": TEXT}}
    fetch, pay, fail = (f"{verb} {NAME}" for verb in ["fetch", "pay", "fail"])
    rules = f"approval_when = {toml(toml(TEXT) + ' != string(1)')}\napprover = {toml([NAME, 'root'])}"
    write(
        "romdb.toml",
        capability(fetch, {"output": value}, "")
        + capability(pay, {"output": {}}, rules)
        + capability(fail, error, "on_error = 'pause'\nretry = { attempts = 2, backoff = '0s' }"),
    )
    material, history, stream = (
        f"material://{NAME}/{NAME}/{NAME}",
        f"history://{NAME}/{NAME}",
        f"stream://{NAME}/{NAME}",
    )
    label = ["--label", f"who={NAME}"]
    site.romdb("put", material, write("text", TEXT), *label)
    site.romdb(
        "put", history, write("chat.json", [{"role": NAME, "content": TEXT, "timestamp": "2026-06-04T09:30:00Z"}])
    )
    site.romdb("append", stream, *label, stdin=TEXT)
    site.romdb("hold", material, "--reason", TEXT)
    site.romdb("append", f"{stream}-gone", stdin=TEXT)
    site.romdb("erase", f"{stream}-gone", "--reason", TEXT)
    site.romdb(
        "key", "add", site.romdb("key", "new", "other.pem")[0]["public_key"], "--name", NAME, "--role", "approve"
    )

    for run, last in [("gated", pay), ("paused", fail), ("planned", pay)]:
        plan = f"dsl://{NAME}/{run} {NAME}"
        steps = [
            {"type": "Step", "name": TEXT},
            {"type": "CallCapability", "name": fetch, "args": value},
            {"type": "Suspend", "reason": TEXT},
            {"type": "CallCapability", "name": last, "args": value},
        ]
        site.romdb("put", plan, write("plan.json", {"type": "Pipeline", "steps": steps}))
        given = ["--input", json.dumps({NAME: TEXT}), "--prompt", "text", "--material", material]
        site.romdb("run", plan, "--run-id", run, *given, *label, exits=3)
        if run != "planned":
            site.romdb(
                "approve", f"{run}:1", "--reason", TEXT, "--input", json.dumps({NAME: TEXT}), "--resume", exits=3
            )
    write(f"{pay}.json", "changed since")
    site.add_subject(NAME, "read,run,approve")
    pages = ["/ui", "/ui/runs", "/ui/archive", *(f"/ui/run?id={run}" for run in ["gated", "paused", "planned"])]
    pages += [f"/ui/rom?id={quote(rom)}" for rom in [material, history, plan]] + [f"/ui/stream?id={quote(stream)}"]
    queries = ["prefix=material://", f"prefix={quote(material)}", f"label=who={quote(NAME)}", "text=onerror"]
    return pages + [f"/ui/records?{query}" for query in queries] + [f"/ui/rom?id={quote(TEXT)}"]


@pytest.mark.parametrize("size", SIZES)
def test_hostile_text_stays_visible_text(site, size):
    addresses = store_hostile_text(site)
    site.serve()
    page = site.sign_in(NAME, viewport=SIZES[size])
    for number, address in enumerate(addresses):
        page.goto(address)
        look_at(page, f"hostile-{number}-{size}")
        shown = page.locator("main").text_content()
        assert "<img src=x onerror=alert(1)>" in shown and "U+202E" in shown, address
        assert not HIDDEN.search(page.locator("body").text_content() + page.title()), address
        assert page.locator("main img, main script, a:not([href^='/ui'], [href^='#'])").count() == 0, address

    # The field for a result begins with the exact value, though it shows escapes.
    page.goto("/ui/run?id=paused")
    page.get_by_text("It happened").click()
    page.get_by_role("button", name="Record this result").click()
    expect(page.locator("h1")).to_contain_text("succeeded")
    assert site.romdb("runs", "--status", "succeeded")[0]["output"] == {TEXT: TEXT, NAME: TEXT}
