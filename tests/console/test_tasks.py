"""The console's main tasks, on the demo's archive."""

import http.server
import threading
import urllib.request

from playwright.sync_api import expect
from prometheus_client.openmetrics.parser import text_string_to_metric_families

REFUND = "refund-B-42"


def card(page, run):
    return page.locator("article", has=page.get_by_role("link", name=run, exact=True))


def run_of(site, name):
    return next(run for run in site.romdb("runs") if run["run"] == name)


def operator(site, **options):
    site.serve()
    page = site.visitor(**options)
    page.goto(site.link)
    return page


def test_the_printed_link_signs_in_and_a_gate_is_approved_by_keyboard_alone(demo):
    page = operator(demo)
    expect(page.locator("article .kicker a")).to_have_text([REFUND, "replace-A-17"])
    for shown in ["support-agent", "480.00", "original card", "Refund what arrived broken.", "policies/refunds.md"]:
        expect(card(page, REFUND)).to_contain_text(shown)
    assert page.evaluate("document.cookie") == ""

    for _ in range(30):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.name") == "reason":
            break
    page.keyboard.type("it came back broken")
    # Enter in the field must not choose for the person.
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Approve")).to_be_focused()
    assert run_of(demo, REFUND)["status"] == "suspended"
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("You approved")
    expect(card(page, REFUND)).to_have_count(0)

    page.goto(f"/ui/run?id={REFUND}")
    expect(page.locator("h1")).to_contain_text("succeeded")
    expect(page.locator(".timeline")).to_contain_text("it came back broken")
    expect(page.locator(".timeline ins")).to_have_text(["refunded", "sent"])
    expect(page.locator(".plan .call strong")).to_have_text(["Refund", "Notify"])


def test_of_two_people_at_one_gate_the_second_is_told_what_the_first_decided(demo):
    demo.add_subject("alice", "read,approve")
    demo.add_subject("bob", "read,approve", "shop")
    demo.serve()
    alice, bob = demo.sign_in("alice"), demo.sign_in("bob", java_script_enabled=False)
    card(bob, REFUND).get_by_label("Your reason").fill("the photo shows no damage")
    card(bob, REFUND).get_by_role("button", name="Reject").click()
    expect(bob.get_by_role("status")).to_contain_text("You rejected")

    card(alice, REFUND).get_by_role("button", name="Approve").click()
    for words in ["Nothing was changed", "already rejected by bob", "the photo shows no damage"]:
        expect(alice.get_by_role("alert")).to_contain_text(words)
    assert [decision["by"] for decision in run_of(demo, REFUND)["decisions"]] == ["bob"]


def test_each_subject_sees_its_own_namespaces_and_buttons_until_its_token_is_revoked(demo):
    demo.add_subject("support-agent", "read,run,approve", "shop")
    demo.add_subject("auditor", "read", "support")
    demo.serve()
    starter, auditor = demo.sign_in("support-agent"), demo.sign_in("auditor")
    expect(card(starter, REFUND).get_by_role("button")).to_have_text(["Reject"])
    expect(card(starter, REFUND)).to_contain_text("may not approve a run that it started")
    expect(card(starter, "replace-A-17").get_by_role("button")).to_have_count(0)

    expect(auditor.locator("main")).to_contain_text("Nothing is waiting")
    auditor.get_by_role("link", name="Records").click()
    expect(auditor.locator(".row a")).to_have_text(["stream://"])
    auditor.get_by_role("link", name="Archive").click()
    expect(auditor.locator("main h2")).to_have_text(["Checkpoint"])

    config = demo.folder / "romdb.toml"
    config.write_text(config.read_text().split("[subject.auditor]")[0])
    auditor.reload()
    expect(auditor.locator("h1")).to_have_text("Sign in")
    starter.reload()
    expect(starter.locator("h1")).to_have_text("Waiting")


def test_a_call_in_doubt_is_settled_with_a_reason_and_a_typing_error_loses_nothing(demo):
    page = operator(demo)
    doubt = card(page, "replace-A-17")
    doubt.get_by_label("Your reason").fill("the carrier has the booking")
    doubt.get_by_text("It happened").click()
    doubt.get_by_role("textbox", name="whole value").fill('{"booking": "X-1",}')
    doubt.get_by_role("button", name="Record this result").click()
    expect(page.get_by_role("alert")).to_contain_text("trailing comma")
    result = page.get_by_role("textbox", name="whole value")
    result.fill(result.input_value().replace(",", ""))
    page.get_by_role("button", name="Record this result").click()
    expect(page.locator("h1")).to_contain_text("succeeded")
    expect(page.locator(".timeline")).to_contain_text("the carrier has the booking")
    assert run_of(demo, "replace-A-17")["output"] == {"booking": "X-1"}
    demo.romdb("verify", "--deep")


def test_runs_and_records_are_filtered_searched_and_downloaded_with_their_proof(demo):
    page = operator(demo)
    page.get_by_role("link", name="Runs").click()
    expect(page.locator(".row .name")).to_have_text(["replace-A-17", REFUND, "demo"])
    page.get_by_text("Filter").click()
    page.get_by_label("Status").select_option("suspended")
    page.get_by_role("button", name="Show").click()
    expect(page.locator(".row .name")).to_have_text([REFUND])
    page.get_by_label("To (UTC)").fill("2020-01-01")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("main")).to_contain_text("No run matches")

    for name in ["Records", "material://", "shop/", "policies/", "refunds.md"]:
        page.get_by_role("link", name=name, exact=True).click()
    for name in ["Download", "Proof"]:
        with page.expect_download() as download:
            page.get_by_role("link", name=name).click()
        download.value.save_as(demo.folder / download.value.suggested_filename)
    demo.romdb("check-proof", "refunds.md.proof", "refunds.md")

    page.goto("/ui/records?label=customer=4711")
    expect(page.locator(".row .name")).to_have_text(["stream://support/ticket-17"])
    page.goto("/ui/records")
    page.get_by_role("searchbox").fill("QUEUE IS GROWING")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="history://agent/chat1").click()
    expect(page.locator(".conversation strong")).to_have_text(["user", "assistant"])


def test_a_stream_updates_live(demo):
    page = operator(demo)
    page.goto("/ui/stream?id=stream://support/ticket-17")
    for count, text in [(5, "one more"), (6, "<b>and another</b>")]:
        demo.romdb("append", "stream://support/ticket-17", stdin=text)
        expect(page.locator("#events > li")).to_have_count(count)
        expect(page.locator("#events > li").last).to_contain_text(text)


def test_verification_tells_a_sound_archive_from_a_damaged_one(demo):
    page = operator(demo)
    page.get_by_role("link", name="Archive").click()
    for shown in ["reviewer", "a refund is open", "the customer asked for it", "Space by kind"]:
        expect(page.locator("main")).to_contain_text(shown)
    page.get_by_role("button", name="Verify now").click()
    expect(page.locator("#verification")).to_contain_text("Everything is as it was signed")

    with open(demo.folder / "archive.romdb", "r+b") as archive:
        archive.seek(archive.read().index(b"teapot,12.50"))
        archive.write(b"teapot,99.50")
    page.get_by_role("button", name="Verify now").click()
    expect(page.locator("#verification")).to_contain_text("Stored content is not what was signed")
    page.locator("#verification").get_by_role("link", name="prices.csv").click()
    expect(page.get_by_role("alert")).to_be_visible()
    expect(page.locator("main")).not_to_contain_text("99.50")
    page.goto("/ui/records?text=parcel")
    expect(page.locator(".hits a")).to_have_text(["material://shop/policies/shipping.md"])
    expect(page.locator(".banner a")).to_have_text(["material://shop/prices.csv"])


def test_a_double_click_decides_one_gate(demo):
    for run in "abcde":
        demo.romdb("run", "dsl://shop/refund", "--run-id", run, "--input", '{"amount": 500}', exits=3)
    for run in [REFUND, "replace-A-17"]:
        demo.romdb("cancel", run)
    page = operator(demo)
    card(page, "a").get_by_role("button", name="Approve").click()
    # From here on each page has a notice, so its first button lies where that of the page before it was.
    button = card(page, "b").get_by_role("button", name="Approve")
    button.hover()
    # The next page's time stands still, so that the second click is soon after the first on any machine.
    page.context.new_cdp_session(page).send("Animation.setPlaybackRate", {"playbackRate": 0})
    button.click()
    page.get_by_text("the gate of run b.").wait_for()
    page.mouse.down()
    page.mouse.up()
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)

    # A quick second click sends the same form again.
    page.reload()
    form = dict(card(page, "c").locator("form").evaluate("form => [...new FormData(form)]"), action="approve")
    for _ in range(2):
        assert "You approved the gate of run c." in page.request.post("/ui/decide", form=form).text()
    assert [run["run"] for run in demo.romdb("runs", "--status", "suspended")] == ["d", "e"]


def test_an_approval_is_refused_if_the_program_has_changed_since_its_page_was_loaded(demo):
    page = operator(demo)
    # The capability's command has the word `refunded`, which now names a file.
    (demo.folder / "refunded").write_text("new")
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("alert")).to_contain_text("has changed meanwhile")
    expect(page.locator("article")).to_contain_text('"refunded" is new')
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("h1")).to_contain_text("succeeded")


def test_another_port_of_this_host_can_neither_frame_the_console_nor_send_its_forms(demo):
    page = operator(demo)
    fields = (
        page.locator("form.decide")
        .first.locator("input[type=hidden]")
        .evaluate_all("all => all.map(it => it.outerHTML)")
    )
    trap = f'<iframe src="{demo.url}/ui"></iframe><form method="post" action="{demo.url}/ui/decide">{"".join(fields)}'

    class Trap(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("content-type", "text/html")
            self.end_headers()
            self.wfile.write(f'{trap}<button name="action" value="approve">Win</button></form>'.encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Trap) as other:
        threading.Thread(target=other.serve_forever).start()
        try:
            page.context.unroute_all()
            victim = page.context.new_page()
            victim.goto(f"http://127.0.0.1:{other.server_port}")
            assert "Waiting" not in victim.frames[1].content()
            victim.get_by_role("button", name="Win").click()
            expect(victim.get_by_role("alert")).to_contain_text("sent from another site")
        finally:
            other.shutdown()
    assert run_of(demo, REFUND)["status"] == "suspended"


def test_prometheus_reads_the_metrics(demo):
    demo.add_subject("monitor", "read")
    demo.serve()
    request = urllib.request.Request(
        f"{demo.url}/metrics", headers={"authorization": f"Bearer {demo.tokens['monitor']}"}
    )
    with urllib.request.urlopen(request) as response:
        families = {family.name: family for family in text_string_to_metric_families(response.read().decode())}
    runs = {sample.labels["status"]: sample.value for sample in families["romdb_unfinished_runs"].samples}
    assert (runs["suspended"], runs["in_doubt"], runs["running"]) == (1, 1, 0)
