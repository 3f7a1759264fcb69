"""Starts the system's Firefox and WebKit, behind one blocking interface.

Playwright needs its own builds of these. Debian has no geckodriver, so Firefox is driven through
Marionette, which geckodriver only translates to.
"""

import os
import shutil
import subprocess
from contextlib import ExitStack

from marionette_driver.marionette import Marionette
from selenium import webdriver
from selenium.webdriver.common.proxy import Proxy, ProxyType
from selenium.webdriver.remote.client_config import ClientConfig
from selenium.webdriver.remote.remote_connection import RemoteConnection


def installed(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    assert path, f"{names[0]} is not installed. `make test-extra` installs it."
    return path


class Firefox:
    def __init__(self, folder):
        self.folder = folder
        with ExitStack() as stack:
            self.driver = Marionette(
                app="fxdesktop",
                bin=installed("firefox-esr", "firefox"),
                port=0,
                headless=True,
                workspace=str(folder),
                gecko_log=str(folder),
                prefs={
                    "network.dns.disabled": True,  # Only an address can be reached.
                    "network.proxy.type": 0,
                    "gfx.webrender.software": True,
                    "dom.ipc.processPrelaunch.enabled": False,
                },
            )
            stack.callback(self.driver.cleanup)
            self.driver.start_session()
            self.quit = stack.pop_all().close

    def new_tab(self):
        return self.driver.open(type="tab")["handle"]

    def switch(self, handle):
        self.driver.switch_to_window(handle)

    def goto(self, url):
        self.driver.navigate(url)

    def run(self, script, *arguments):
        return self.driver.execute_script(script, arguments, sandbox=None)

    def screenshot(self):
        return self.driver.screenshot(format="binary", full=False)


class WebKit:
    def __init__(self, folder):
        self.folder = folder
        with ExitStack() as stack:
            # It has no headless mode. Xvfb picks a free display, and prints its number when ready.
            screen = [installed("Xvfb"), "-displayfd", "1", "-screen", "0", "1280x1024x24"]
            xvfb = stack.enter_context(subprocess.Popen(screen, stdout=subprocess.PIPE))
            stack.callback(xvfb.terminate)
            service = webdriver.WebKitGTKService(
                installed("WebKitWebDriver"),
                log_output=str(folder / "webkit.log"),
                env={
                    "PATH": os.environ["PATH"],
                    "HOME": str(folder),
                    "DISPLAY": f":{int(xvfb.stdout.readline())}",
                    "LANG": "C.UTF-8",
                    "NO_AT_BRIDGE": "1",
                },
            )
            service.start()
            stack.callback(service.stop)
            direct = Proxy({"proxyType": ProxyType.DIRECT})
            config = ClientConfig(service.service_url, proxy=direct, timeout=60)
            self.driver = webdriver.Remote(
                RemoteConnection(client_config=config), options=webdriver.WebKitGTKOptions()
            )
            stack.callback(self.driver.quit)
            self.quit = stack.pop_all().close

    def new_tab(self):
        self.driver.switch_to.new_window("window")  # A tab would stay hidden, and not be drawn.
        return self.driver.current_window_handle

    def switch(self, handle):
        self.driver.switch_to.window(handle)

    def goto(self, url):
        self.driver.get(url)

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def screenshot(self):
        return self.driver.get_screenshot_as_png()
