"""Drives the Firefox on PATH by Marionette, its own protocol: Playwright needs a patched build."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest

_PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "ui.prefersReducedMotion": 1}
_ELEMENT = "element-6066-11e4-a52e-4f735466cecf"
KEYS = {"Escape": "\ue00c", "Tab": "\ue004", "Shift": "\ue008"}


def eventually(probe, seconds=60):
    """Return the first true value of ``probe()``."""
    end = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < end, "it never came true"
        time.sleep(0.05)
    return value


class Firefox:
    """One tab. Clicks, keys and the wheel are real input events."""

    def __init__(self, stream):
        self._stream = stream
        self._read()
        self.send("NewSession")

    def _read(self):
        size = b"".join(iter(lambda: self._stream.read(1).strip(b":"), b""))
        return json.loads(self._stream.read(int(size)))

    def send(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        *_, error, result = self._read()
        assert error is None, error
        return result

    def open(self, file, *, width=1280):
        self.send("Navigate", url="about:blank")
        self.send("SetWindowRect", width=width, height=850)
        self.send("Navigate", url=file.as_uri())

    def value(self, expression):
        """Evaluate an expression, in which ``$`` and ``$$`` find one element and all."""
        finders = (
            "const $ = s => document.querySelector(s), $$ = s => [...document.querySelectorAll(s)]"
        )
        return self.send("ExecuteScript", script=f"{finders}; return {expression}")["value"]

    def wait(self, expression):
        return eventually(lambda: self.value(expression))

    def _find(self, selector):
        return self.send("FindElement", using="css selector", value=selector)["value"][_ELEMENT]

    def click(self, selector):
        self.value(f"$({selector!r}).scrollIntoView({{block: 'center'}})")
        self.send("ElementClick", id=self._find(selector))

    def fill(self, selector, text):
        self.send("ElementClear", id=self._find(selector))
        self.send("ElementSendKeys", id=self._find(selector), text=text)

    def press(self, *keys):
        steps = [{"type": way, "value": KEYS[key]} for way in ("keyDown", "keyUp") for key in keys]
        self.send("PerformActions", actions=[{"type": "key", "id": "keys", "actions": steps}])

    def wheel(self, x, y, by):
        turn = {"type": "scroll", "x": x, "y": y, "deltaX": 0, "deltaY": by}
        self.send("PerformActions", actions=[{"type": "wheel", "id": "wheel", "actions": [turn]}])


@contextmanager
def firefox(profile):
    """Yield a headless Firefox whose profile is that empty folder, or skip the test."""
    path = shutil.which("firefox-esr") or shutil.which("firefox")
    if path is None:
        pytest.skip("no Firefox on PATH")
    lines = (f'user_pref("{name}", {json.dumps(it)});\n' for name, it in _PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [path, "--headless", "--marionette", "--no-remote", "--profile", str(profile)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            noted = profile / "MarionetteActivePort"
            eventually(lambda: process.poll() is not None or (noted.exists() and noted.read_text()))
            if process.poll() is not None:
                pytest.skip(f"{path} does not start")
            address = ("127.0.0.1", int(noted.read_text()))
            with socket.create_connection(address, 120) as link, link.makefile("rwb") as stream:
                yield Firefox(stream)
        finally:
            process.terminate()
