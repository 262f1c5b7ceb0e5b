import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

_QUIET = "gpu quic background-networking component-update sync"


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        flags = [f"--disable-{name}" for name in _QUIET.split()]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def page(browser):
    """It fails the test on a console error, a dialog, or a request that would leave the machine."""
    page, faults = browser.new_page(), []

    def guard(route):
        address = urlsplit(route.request.url)
        if address.scheme == "file" or address.hostname == "127.0.0.1":
            route.continue_()
        else:
            faults.append(route.request.url)
            route.abort()

    page.route("**/*", guard)
    page.on(
        "console", lambda message: faults.append(message.text) if message.type == "error" else None
    )
    for event in ("pageerror", "dialog"):
        page.on(event, lambda fault: faults.append(fault))
    yield page
    page.close()
    assert not faults
