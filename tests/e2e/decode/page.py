"""The page of --html, in headless Chromium, which is driven through its DevTools pipe.

usage: page.py TEST
       page.py screenshot CAPTURE PNG [WIDTH [KEYS]]     KEYS, such as n, are pressed first
"""
import base64
import fcntl
import pathlib
import tempfile
import time

import big
import congestion
import evidence
import formats
from helpers import *

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--remote-debugging-pipe"]


class Page:
    def __init__(self, capture: str, size: tuple[int, int] = (1500, 800)) -> None:
        self.profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.events, self.unread, self.calls, self.session, self.loads = [], b"", 0, {}, 0
        self.start_browser()
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Runtime", "Network", "Log", "Page"):
            self.call(f"{domain}.enable")
        self.resize(*size)
        self.load(capture)

    def load(self, capture: str, *options: str) -> None:
        """Show the page of another capture in the same browser."""
        self.loads += 1
        path = pathlib.Path(f"page{self.loads}.html").resolve()
        text(capture, "--html", str(path), *options)
        began = time.monotonic()
        self.call("Page.navigate", url=path.as_uri())
        self.wait_for(f"location.href.endsWith('/{path.name}') && !!document.querySelector('#times span')")
        print(f"{path.stat().st_size} bytes, drawn in {time.monotonic() - began:.2f} s")

    def wait_for(self, expression: str) -> None:
        deadline = time.monotonic() + 60
        while not self.evaluate(expression):
            assert time.monotonic() < deadline, self.evaluate("document.body.innerText")
            time.sleep(0.02)

    def resize(self, width: int, height: int) -> None:
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def save(self, png: str) -> None:
        pathlib.Path(png).write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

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

    def mouse(self, kind: str, selector: str, across: float = 0.5, up: float = 0.5) -> None:
        """@across and @up are fractions of the element's width and height."""
        box = self.evaluate(f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()")
        assert box["width"], f"{selector} is hidden"
        self.call("Input.dispatchMouseEvent", type=kind, button="none" if kind == "mouseMoved" else "left",
                  clickCount=1, x=box["x"] + box["width"] * across, y=box["bottom"] - box["height"] * up)

    def click(self, selector: str, across: float = 0.5, up: float = 0.5) -> None:
        for kind in ("mousePressed", "mouseReleased"):
            self.mouse(kind, selector, across, up)

    def across(self, micros: float) -> float:
        """Return where a time lies on the overview's axis, going by the axis's labels."""
        units = {"ns": 1e-3, "µs": 1, "ms": 1e3, "s": 1e6}
        (t0, x0), *_, (t1, x1) = [
            (float(label.split()[0]) * units[label.split()[1]], float(left[:-1]) / 100) for label, left in
            self.evaluate("[...times.children].map(each => [each.textContent, each.style.left])")]
        return x0 + (micros - t0) / (t1 - t0) * (x1 - x0)

    def search(self, words: str) -> list[str]:
        self.evaluate(f"search.value = {words!r}; search.dispatchEvent(new Event('input'))")
        return self.listed()

    def listed(self) -> list[str]:
        return [name.split()[0] for name in self.texts("#connections button")]

    def view(self) -> str:
        return self.evaluate("document.querySelector('main:not([hidden])').id")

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
            expect_equal("the requests", methods.count("Network.requestWillBeSent"), self.loads)
            expect_equal("the errors", [event for event in self.events if event.get("method") in (
                        "Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening")], [])


def expect_whole_story(page: Page) -> None:
    """No text of the ladder is cut off, and the selected line is in sight."""
    expect_equal("the cut texts", page.evaluate("""[...document.querySelectorAll('#rows .remark, #rows .label')]
        .filter(each => each.scrollWidth > each.clientWidth || each.scrollHeight > each.clientHeight ||
                each.getBoundingClientRect().right > document.getElementById('rows').getBoundingClientRect().right + 1)
        .map(each => each.textContent)"""), [])
    line, view = (page.evaluate(f"document.querySelector({each!r}).getBoundingClientRect().toJSON()")
                  for each in ("[aria-selected=true]", "#ladder"))
    assert view["top"] - 1 <= line["top"] and line["bottom"] <= view["bottom"] + 1, (line, view)


def write_fabric(path: str) -> None:
    """Three hosts send to a fourth. Marks and CNPs come at 4 ms, a pause at 10 ms, and a loss at 18 ms."""
    frames = congestion.storm(10050, 14000, 100) + [(14000, congestion.pause(quanta=0))]
    for nth, (host, step) in enumerate([(A, 10), ("198.51.100.4", 20), ("198.51.100.40", 40)]):
        times = [each + nth for each in range(0, 24000, step) if not 10040 < each < 14020]
        marked = {index for index, each in enumerate(times) if 4000 <= each < 6000 and index % 4 == 1}
        own = congestion.flow(times[:len(times) // 4 * 4], host, B, 0x20 + nth, cnp=lambda index: index - 2 in marked,
                              tos=lambda index: 26 << 2 | (congestion.CE if index in marked else congestion.ECT))
        if nth == 2:
            lost = next(index for index, (micros, frame) in enumerate(own) if micros > 18000 and frame[42] == SEND_LAST)
            micros, frame = own[lost]
            nak = roce(B, host, 0x122, ACK, int.from_bytes(frame[51:54], "big"), bytes([SEQUENCE_NAK, 0, 0, 0]))
            own[lost + 1:lost + 2] = [(micros + 8, nak), (micros + 28, frame), (micros + 34, own[lost + 1][1])]
        frames += own
    pathlib.Path(path).write_bytes(congestion.capture(frames))


def check_chart(page: Page, report: dict) -> None:
    ends = [end for each in report["connections"] for end in each["ends"]]
    expect_equal("the lanes", page.texts("#lanes .lane > span"), [
        "Pauses1", "Stalls3", f"ECN marks{sum(end['marked_packets'] for end in ends)}",
        f"CNPs{sum(end['cnps_sent'] for end in ends)}", "Losses, timeouts1", "Other problems1"])
    expect_equal("the legend", page.texts("#legend > span")[0], f"#1 {A} ↔ {B}")
    expect_equal("the rates", page.texts("#rates span")[:2], ["0", "100 Mb/s"])
    for lane, inside, outside in [("pause", 12000, 9000), ("stall", 12000, 15000), ("mark", 5000, 7000)]:
        painted = [page.evaluate(f"""{{ const canvas = document.querySelector('#lane-{lane} canvas');
            const pixel = new OffscreenCanvas(1, 1).getContext('2d');
            pixel.drawImage(canvas, -Math.round(canvas.width * {page.across(micros + 300)}), -18);
            pixel.getImageData(0, 0, 1, 1).data[3] }}""")
                   for micros in (inside, outside)]
        expect_equal(f"the paint of {lane}", painted, [255, 0])
    page.mouse("mouseMoved", "#throughput", page.across(2100), 0.1)
    assert "#1 RC" in page.texts("#tip")[0] and "205 Mb/s" in page.texts("#tip")[0], page.texts("#tip")


def check_clicks(page: Page) -> None:
    for plot, up, host in [("#throughput", 0.1, A), ("#throughput", 0.62, "198.51.100.4"),
                           ("#connections tr:nth-child(3) canvas", 0.5, "198.51.100.40")]:
        page.click(plot, page.across(20000), up)
        expect_equal("the sender", (page.view(), page.texts("#left")[0].split()[0]), ("packets", host))
        assert abs(float(page.texts("[aria-selected=true] .time")[0]) - 0.020) < 1e-4
        page.click("#back")
    page.click("#lane-mark canvas", page.across(5000))
    expect_equal("the first field", page.texts("#details dt")[0], "ECN")
    page.evaluate("history.back()")
    page.wait_for("!overview.hidden")
    page.click("#lane-loss canvas", page.across(18100))
    page.shows("Request lost")
    expect_whole_story(page)
    page.press("p")
    page.shows("No packet for 3.9", "Paused by flow control")
    assert f"{congestion.SWITCH} paused priority 3" in page.texts(".gap .remark")[0]
    expect_whole_story(page)
    page.press("p")
    page.shows("Incast")
    page.press("o")
    start, end = page.across(9000), page.across(15000)
    page.mouse("mousePressed", "#throughput", start)
    page.mouse("mouseReleased", "#throughput", end)
    expect_equal("the zoomed lanes", (page.view(), page.texts("#lanes b")), ("overview", list("130000")))
    page.click("#lane-pause canvas", page.across(12000))
    page.shows("No packet for 3.9")
    page.press("Escape")
    page.click("#whole")
    expect_equal("the first time", page.texts("#times span")[0], "0 ms")


def check_table(page: Page) -> None:
    expect_equal("the latencies", [each.split("\n")[0] for each in page.texts("#connections tr:nth-child(3) td")[8:10]],
                 ["121 µs"] * 2)
    expect_equal("the headings", page.texts("#columns button")[4:10], ["Resent", "Marks", "CNPs", "Stalled", "p50", "p90"])
    for column, wanted in [("p50", "#3 #2 #1"), ("p50", "#1 #2 #3"), ("Resent", "#3 #1 #2"), ("Packets", "#1 #2 #3")]:
        page.click(f"[data-column='{column}'] button")
        expect_equal(f"the order by {column}", page.listed(), wanted.split())
    for words, wanted in [("198.51.100.4", "#2"), ("100.4", "#2 #3"), ("100.4 0X22", "#3"), ("#1", "#1"), ("none", "")]:
        expect_equal(f"the search for {words}", page.search(words), wanted.split())
        expect_equal("the legend", [each.split()[0] for each in page.texts("#legend > span")], wanted.split())


def check_folding(page: Page) -> None:
    """Of a SEND of 24 packets, the 6th is marked, the 13th comes late, and the last 7 are resent."""
    def send(psn: int) -> bytes:
        return request({0: SEND_FIRST, 23: SEND_LAST}.get(psn, SEND_MIDDLE), psn, tos=3 if psn == 5 else 2)
    steps = [*map(send, range(12)), 5, *map(send, range(12, 24)), response(ACK, 17, SEQUENCE_NAK),
             *map(send, range(17, 24)), response(ACK, 23)]
    pathlib.Path("folds.pcap").write_bytes(pcap(timed(steps)))
    page.load("folds.pcap")
    page.click("#connections button")
    folded = ["1", "2", "6", "7", "12", "", "13", "14", *map(str, range(24, 34))]
    expect_equal("the lines", page.texts("#rows .frame"), folded)
    expect_equal("the folds", page.texts(".fold .label"),
                 [f"▸ {packets} × SEND_MIDDLE, {packets * 256:,} bytes" for packets in (4, 5, 10)])
    expect_equal("the gap", page.texts(".gap .label"), ["no packet for 5.01 ms"])
    page.click(".fold")
    expect_equal("the unfolded", page.texts("#rows .frame")[:7], ["1", "", "2", "3", "4", "5", "6"])
    page.press("Enter")
    expect_equal("the lines again", page.texts("#rows .frame"), folded)
    page.evaluate("frame.value = 20; frame.dispatchEvent(new Event('change'))")
    expect_equal("the hidden packet", page.texts("[aria-selected=true] .frame"), ["20"])
    page.press("f")
    expect_equal("the folds when off", page.texts(".fold"), [])
    page.press("f")
    expect_equal("the packet's fold", page.texts(".fold[aria-selected=true] .frame"), ["14"])


def has_lanes(capture: str, *lanes: str) -> None:
    """The page of a capture file shows something in each of these lanes."""
    with Page(capture) as page:
        shown = page.evaluate("lanes.filter((lane) => lane.shown.length).map((lane) => lane.id)")
    assert set(lanes) <= set(shown), shown


def overview():
    write_fabric("fabric.pcap")
    with Page("fabric.pcap", (1280, 800)) as page:
        check_chart(page, decode("fabric.pcap"))
        check_clicks(page)
        check_table(page)
        check_folding(page)
        page.load("fabric.pcap", "--from", "5ms", "--to", "8ms")
        page.press("n")
        page.shows("Incast")
        pathlib.Path("pauses.pcap").write_bytes(congestion.capture(congestion.storm(0, 100000)))
        page.load("pauses.pcap")
        for key in ("n", "End", "f"):
            page.press(key)
        page.click("#throughput")
        expect_equal("the pause alone", (page.view(), page.texts("#lanes b")), ("overview", list("100000")))
        assert "paused priority 3" in page.texts("#problems")[0]


def ladder():
    with Page(next(path for path in CAPTURES if "rc-loss-nak" in path)) as page:
        expect_equal("the first view", page.view(), "overview")
        page.click("#problems button")
        page.press("f")
        expect_equal("the ends", page.texts("#ends .arrow-cell span"), [f"{A}\nQP 0x1a", f"{B}\nQP 0x1b"])
        expect_equal("the rows", len(page.texts("#rows .row:not(.gap)")), 10)
        expect_equal("the gaps", len(page.texts("#rows .gap")), 2)
        expect_equal("the problem", page.texts("#rows .warning.from-1 .label"), ["NAK, PSN 0x7702"])
        expect_equal("the resent", page.texts("#rows .resent .frame"), ["7", "8", "9"])
        page.shows("Frame 6", "Likely cause", "Sequence NAK")
        expect_equal("the first field", page.texts("#details dt")[0], "Syndrome")
        page.click("#rows .row:nth-child(2)")
        page.shows("Frame 2: RC_SEND_MIDDLE", "0x7701", "Packet sequence number", "SEND, 5 packets")
        page.click("#details section button:last-of-type")
        page.shows("Frame 10: RC_ACK")
        page.press("ArrowUp")
        page.shows("Frame 9")
        page.click("#next")
        page.shows("Frame 6")


def expect_every_field(page: Page, report: dict) -> None:
    plain = {"packet", "frame", "time_ns", "connection", "from", "text", "name", "resent"}
    expect_equal("the connections", len(page.listed()), len(report["connections"]))
    for packet in report["packets"]:
        page.evaluate(f"frame.value = {packet['frame']}; frame.dispatchEvent(new Event('change'))")
        expect_equal("the choice", page.texts("[aria-selected=true] .frame"), [str(packet["frame"])])
        message = next((each for each in report["cm"] if each["packet"] == packet["packet"]), {})
        expect_equal(f"the fields of {packet}", len(page.texts("dd.meaning")),
                     len(set(packet) - plain) + len(set(message) - plain - {"message", "transaction_id"}))


def every_packet():
    """Each packet of the reference captures can be shown, and each of its fields is explained."""
    from references import all_frames
    open("all.pcap", "wb").write(pcap(all_frames()))
    for name, has_grh in [("lids.pcap", False), ("gids.pcap", True)]:
        frames = formats.each(lambda frame: formats.infiniband(frame, has_grh))
        pathlib.Path(name).write_bytes(pcap(frames, formats.INFINIBAND))
    with Page("all.pcap") as page:
        expect_every_field(page, decode("all.pcap", "--packets"))
        for name in ("gids.pcap", "lids.pcap"):
            page.load(name)
            expect_equal("the search", page.search("lid 2"), ["#1"] * (name == "lids.pcap"))
            page.search("")
            expect_every_field(page, decode(name, "--packets"))
        for host, name in enumerate(("a.pcap", "b.pcap")):
            evidence.save(name, evidence.seen_at(host, evidence.TROUBLES[0][0]))
        page.load("b.pcap", "a.pcap")
        page.press("n")
        page.shows("lost between a.pcap and b.pcap", "Seen at", "a.pcap, b.pcap", "4 µs")
        assert "A is a.pcap, B is b.pcap" in page.texts("#about")[0]
        expect_equal("the frame", page.texts("[aria-selected=true] .frame"), ["B 42"])


def hostile_text():
    markup = "</script><img src=x onerror=alert(1)>"
    name = "<!--<img src=x onerror=alert(2)>'\"&amp;.pcap"
    open(name, "wb").write(pcap(timed([cm(A, B, 0x10, {176: markup.encode()})])))
    with Page(name) as page:
        expect_equal("the heading", page.texts("h1"), [name])
        page.click("#connections button")
        page.shows(markup)
        assert markup in page.texts(".remark")[0]
        expect_equal("the elements", (len(page.texts("img")), len(page.texts("script"))), (0, 2))


def long_capture():
    big.write("big.pcap", 100000, 1)
    with Page("big.pcap") as page:
        expect_equal("the summary", page.texts("#summary"), ["100,000 RoCEv2 packets, 1 connection, 4 problems"])
        page.press("n")
        page.shows("Frame 20014", "Request lost")
        page.press("n")
        page.shows("Frame 40030", "Request lost")
        page.press("End")
        page.shows("Frame 100000")
        expect_whole_story(page)
        page.evaluate("""new Promise(done => { const view = document.getElementById('ladder');
            view.addEventListener('scroll', done); view.scrollTop = 50000 * SCROLL_PIXELS; })""")
        expect_equal("the first row in sight", page.texts("#rows .frame")[0], "50001")
        assert page.evaluate("document.querySelectorAll('*').length") < 1000

        big.write("wide.pcap", 250000, 1000)
        page.load("wide.pcap")
        expect_equal("the legend's end", page.texts("#legend > span")[8:], ["992 other connections"])
        expect_equal("the listed", len(page.listed()), 100)
        began = time.monotonic()
        expect_equal("the search", page.search("#987"), ["#987"])
        page.search("")
        page.click("[data-column='#'] button")
        expect_equal("the last", page.listed()[0], "#1000")
        page.click("#throughput")
        page.shows("Frame 12")
        print(f"Two searches, a sort and a click took {time.monotonic() - began:.2f} s")


def screenshot(capture: str, png: str, width: str = "1560", keys: str = "") -> None:
    with Page(capture, (int(width), 720)) as page:
        for key in keys:
            page.press(key)
        page.save(png)


if __name__ == "__main__":
    main(globals())
