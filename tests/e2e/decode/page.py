"""The page of --html, in headless Chromium, which is driven through its DevTools pipe.

usage: page.py TEST
       page.py screenshot CAPTURE PNG
"""
import base64
import fcntl
import pathlib
import tempfile
import time

import big
from helpers import *

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--remote-debugging-pipe"]


class Page:
    def __init__(self, capture, size=(1500, 800)):
        text(capture, "--html", "page.html")
        self.profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.events, self.unread, self.calls, self.session = [], b"", 0, {}
        self.start_browser()
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Runtime", "Network", "Log", "Page"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setDeviceMetricsOverride", width=size[0], height=size[1],
                  deviceScaleFactor=1, mobile=False)
        began = time.monotonic()
        self.call("Page.navigate", url=pathlib.Path("page.html").resolve().as_uri())
        while not self.evaluate("!!document.querySelector('#rows .row')"):
            assert time.monotonic() < began + 60, self.evaluate("document.body.innerText")
            time.sleep(0.02)
        print(f"{os.path.getsize('page.html')} bytes, drawn in {time.monotonic() - began:.2f} s")

    def start_browser(self):
        (its_in, self.out), (self.into, its_out) = os.pipe(), os.pipe()
        ends = [fcntl.fcntl(end, fcntl.F_DUPFD, 10) for end in (its_in, its_out)]
        self.browser = subprocess.Popen(
            ["chromium", *FLAGS, *["--no-sandbox"] * (os.geteuid() == 0),
             f"--user-data-dir={self.profile.name}"], close_fds=False,
            preexec_fn=lambda: (os.dup2(ends[0], 3), os.dup2(ends[1], 4)))
        for end in (its_in, its_out, *ends):
            os.close(end)

    def call(self, method, **params):
        self.calls += 1
        os.write(self.out, json.dumps(dict(id=self.calls, method=method, params=params, **self.session)).encode() + b"\0")
        while True:
            while b"\0" not in self.unread:
                more = os.read(self.into, 1 << 20)
                assert more, "Chromium has ended"
                self.unread += more
            line, self.unread = self.unread.split(b"\0", 1)
            message = json.loads(line)
            if message.get("id") == self.calls:
                assert "result" in message, message
                return message["result"]
            self.events.append(message)

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        return self.evaluate(f"[...document.querySelectorAll({selector!r})].map(each => each.textContent)")

    def click(self, selector):
        box = self.evaluate(f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()")
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1,
                      x=box["x"] + box["width"] / 2, y=box["y"] + box["height"] / 2)

    def press(self, key):
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key=key)

    def shows(self, *words):
        details = self.evaluate("document.getElementById('details').innerText")
        assert all(each in details for each in words), (words, details)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.browser.terminate()
        self.browser.wait()
        methods = [event.get("method") for event in self.events]
        if not failure:
            expect_equal("the requests", methods.count("Network.requestWillBeSent"), 1)
            expect_equal("the errors", [event for event in self.events if event.get("method") in (
                        "Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening")], [])


def ladder():
    with Page(next(path for path in CAPTURES if "rc-loss-nak" in path)) as page:
        expect_equal("the ends", page.texts("#ends .arrow-cell span"), [f"{A}\nQP 0x1a", f"{B}\nQP 0x1b"])
        expect_equal("the rows", len(page.texts("#rows .row")), 10)
        expect_equal("the problem", page.texts("#rows .warning.from-1 .label"), ["NAK, PSN 0x7702"])
        expect_equal("the resent", page.texts("#rows .resent .frame"), ["7", "8", "9"])
        page.shows("Frame 6", "Likely cause", "Sequence NAK")
        page.click("#rows .row:nth-child(2)")
        page.shows("Frame 2: RC_SEND_MIDDLE", "0x7701", "Packet sequence number", "SEND, 5 packets")
        page.click("#details section button:last-of-type")
        page.shows("Frame 10: RC_ACK")
        page.press("ArrowUp")
        page.shows("Frame 9")
        page.click("#next")
        page.shows("Frame 6")


def every_packet():
    """Each packet of the reference captures can be shown, and each of its fields is explained."""
    from references import all_frames
    open("all.pcap", "wb").write(pcap(all_frames()))
    report = decode("all.pcap", "--packets")
    plain = {"packet", "frame", "time_ns", "connection", "from", "text", "name", "resent"}
    with Page("all.pcap") as page:
        expect_equal("the connections", len(page.texts("#connections button")), len(report["connections"]))
        for packet in report["packets"]:
            page.evaluate(f"frame.value = {packet['frame']}; frame.dispatchEvent(new Event('change'))")
            expect_equal("the choice", page.texts("[aria-selected=true] .frame"), [str(packet["frame"])])
            message = next((each for each in report["cm"] if each["packet"] == packet["packet"]), {})
            expect_equal(f"the fields of {packet}", len(page.texts("dd.meaning")),
                         len(set(packet) - plain) + len(set(message) - plain - {"message", "transaction_id"}))


def hostile_text():
    markup = "</script><img src=x onerror=alert(1)>"
    name = "<!--<img src=x onerror=alert(2)>'\"&amp;.pcap"
    open(name, "wb").write(pcap(timed([cm(A, B, 0x10, {176: markup.encode()})])))
    with Page(name) as page:
        expect_equal("the heading", page.texts("h1"), [name])
        page.shows(markup)
        assert markup in page.texts(".remark")[0]
        expect_equal("the elements", (len(page.texts("img")), len(page.texts("script"))), (0, 2))


def long_capture():
    big.write("big.pcap", 100000, 1)
    with Page("big.pcap") as page:
        expect_equal("the summary", page.texts("#summary"), ["100,000 RoCEv2 packets, 1 connection, 4 problems"])
        page.shows("Frame 20014", "Request lost")
        page.press("n")
        page.shows("Frame 40030", "Request lost")
        page.press("End")
        page.shows("Frame 100000")
        page.evaluate("""new Promise(done => { const view = document.getElementById('ladder');
            view.addEventListener('scroll', done); view.scrollTop = view.scrollHeight / 2; })""")
        expect_equal("the first row in sight", page.texts("#rows .frame")[0], "50001")
        assert page.evaluate("document.querySelectorAll('*').length") < 1000


def screenshot(capture, png):
    with Page(capture, (1560, 720)) as page:
        open(png, "wb").write(base64.b64decode(page.call("Page.captureScreenshot")["data"]))


if __name__ == "__main__":
    main(globals())
