"""A browser, and servers for it to visit. ROMDB names the binary."""

import json
import os
import shutil
import subprocess

import pytest
from playwright.sync_api import sync_playwright


class Site:
    """A folder with an archive, in which romdb's commands and its server run."""

    def __init__(self, folder, browser):
        self.folder, self.browser, self.server = folder, browser, None
        self.tokens, self.contexts, self.faults, self.options = {}, [], [], []
        self.environment = os.environ | {"XDG_CONFIG_HOME": str(folder / "config")}

    def romdb(self, *words, stdin="", exits=0):
        command = [os.environ["ROMDB"], "--json", *self.options, *words]
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, input=stdin, text=True, capture_output=True, check=False
        )
        assert done.returncode == exits, (words, done.stderr)
        return [json.loads(line) for line in done.stdout.split("\n") if line]

    def add_subject(self, name, rights, namespace="*"):
        [made] = self.romdb("token", name, "--right", rights, "--namespace", namespace)
        self.tokens[name] = made["token"]
        with open(self.folder / "romdb.toml", "a") as config:
            config.write("\n" + made["toml"])

    def serve(self):
        command = [os.environ["ROMDB"], "--json", *self.options, "serve", "--listen", "127.0.0.1:0", "--log", "off"]
        self.server = subprocess.Popen(command, cwd=self.folder, env=self.environment, stdout=subprocess.PIPE)
        announced = json.loads(self.server.stdout.readline())
        self.url, self.link = announced["url"], announced["console"]

    def visitor(self, **options):
        """A page in a browser profile of its own. A dialog, a script's error or a request elsewhere fails the test."""
        context = self.browser.new_context(base_url=self.url, **options)
        self.contexts.append(context)
        context.route(lambda url: not url.startswith(self.url + "/"), self.turn_away)
        page = context.new_page()
        page.on("dialog", lambda dialog: (self.faults.append(dialog.message), dialog.dismiss()))
        page.on("pageerror", lambda error: self.faults.append(error.message))
        page.on("console", lambda line: "Content Security Policy" in line.text and self.faults.append(line.text))
        return page

    def turn_away(self, route):
        self.faults.append(route.request.url)
        route.abort()

    def sign_in(self, name, **options):
        page = self.visitor(**options)
        page.goto("/ui")
        page.get_by_label("Your token").fill(self.tokens[name])
        page.get_by_role("button", name="Sign in").click()
        page.get_by_role("button", name="Sign out").wait_for()
        return page


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def site(tmp_path, browser):
    site = Site(tmp_path, browser)
    yield site
    for context in site.contexts:
        context.close()
    if site.server:
        site.server.terminate()
        site.server.communicate()
    assert site.faults == []


@pytest.fixture
def demo(site):
    """What `romdb demo --keep` leaves, not yet served."""
    site.romdb("demo", "--keep", "tour")
    site.folder, site.options = site.folder / "tour", ["--key", "key.pem"]
    return site
