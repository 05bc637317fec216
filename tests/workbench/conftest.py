import os
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright
from served import Served, write_project

expect.set_options(timeout=30_000)  # milliseconds

# For each value of TEST_BROWSER: Playwright's channel, and the executables in order of
# preference. The channel `moz-firefox` drives a stock Firefox over WebDriver BiDi.
BROWSERS = {
    "chromium": (None, ["chromium-headless-shell", "chromium", "google-chrome"]),
    "firefox": ("moz-firefox", ["firefox", "firefox-esr"]),
}


@pytest.fixture(scope="session")
def browser():
    name = os.environ.get("TEST_BROWSER", "chromium")
    channel, executables = BROWSERS[name]
    if not (path := next(filter(None, map(shutil.which, executables)), None)):
        pytest.skip(f"None of {executables} is on PATH")
    with sync_playwright() as playwright:
        yield playwright[name].launch(channel=channel, executable_path=path)


@pytest.fixture
def page(browser):
    """A page that must have no script error and send no external request."""
    page, errors = browser.new_page(), []
    page.set_default_timeout(30_000)
    allowed_prefixes = ("file:", "data:", "http://127.0.0.1:")
    page.on("console", lambda event: "load resource" in event.text or errors.append(event.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on(
        "request", lambda event: event.url.startswith(allowed_prefixes) or errors.append(event.url)
    )
    yield page
    assert not errors and page.title() != "broken"
    page.close()


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """A function that serves the project in `tmp_path`, with the given project variables."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "spacy_weak.tasks.spans.suggestions.get_default_embeddings", lambda lang: None
    )
    with ExitStack() as stack:

        def start_server(**variables):
            stack.callback((served := Served(**variables)).stop)
            return served

        yield start_server


@pytest.fixture
def served(serve, tmp_path):
    write_project(tmp_path)
    return serve()
