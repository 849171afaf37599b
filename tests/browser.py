"""Headless Chromium, for the report's page.

As a command it takes the README's picture: python3 tests/browser.py PAGE.html PICTURE.png
"""

import os
import shutil
import sys
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
    "--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage",
    "--hide-scrollbars", "--window-size=1200,1000", "--host-resolver-rules=MAP * ~NOTFOUND",
]


class Browser(webdriver.Chrome):
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        super().__init__(service=Service(shutil.which("chromedriver")), options=options)

    def open(self, page):
        self.get("about:blank")
        self.get(Path(page).resolve().as_uri())
        self.wait_for("body[data-ready]")

    def all(self, selector):
        return self.find_elements("css selector", selector)

    def wait_for(self, selector):
        return WebDriverWait(self, 120, 0.02).until(lambda _: self.all(selector))[0]

    def text(self, selector):
        return self.wait_for(selector).text

    def open_trial(self, index):
        self.wait_for(f"#grid [data-trial='{index}']").click()
        self.wait_for(f"dialog[open][data-trial='{index}']")

    def tab(self, name):
        """Open one of a trial's tabs, and return its text."""
        next(tab for tab in self.all("[role=tab]") if tab.text == name).click()
        return self.text("[role=tabpanel]")


if __name__ == "__main__":
    with Browser() as browser:
        browser.open(sys.argv[1])
        browser.save_screenshot(sys.argv[2])
