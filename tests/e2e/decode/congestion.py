"""Pauses, marks, CNPs, DSCPs, percentiles and filters."""
import math
import random
import resource
import struct
import subprocess
from collections.abc import Callable, Iterable

from helpers import (A, ACK, B, CNP, DATA, READ, RNR, SEND, SEND_FIRST, SEND_LAST, SEND_MIDDLE, UD_SEND, WRITE,
                     decode, ethernet, expect_equal, expect_members, ipv4, kinds, main, pcap, pcap_parts, request,
                     response, reth, roce, run, text, timed, udp)

Frames = list[tuple[int, bytes]]
SWITCH, C = "02:00:00:00:00:0a", "198.51.100.4"
SENDERS = [f"198.51.100.{nth}" for nth in (11, 12, 13)]
MS = 10**6
ECT, CE = 2, 3


def mac_of(host: str) -> str:
    return f"02:00:00:00:01:{int(host.split('.')[-1]):02x}"


def link(frame: bytes, src: str, dst: str, pcp: int | None = None) -> bytes:
    tag = b"" if pcp is None else struct.pack(">HH", 0x8100, pcp << 13 | 5)
    return bytes.fromhex((dst + src).replace(":", "")) + tag + frame[12:]


def pause(priority: int | None = 3, quanta: int = 0xFFFF, sender: str = SWITCH) -> bytes:
    body = (struct.pack(">HH", 1, quanta) if priority is None else
            struct.pack(">10H", 0x101, 1 << priority, *(quanta * (each == priority) for each in range(8))))
    return link(bytes(12) + b"\x88\x08" + body.ljust(46, b"\0"), sender, "01:80:c2:00:00:01")


def storm(start: int, end: int, step: int = 200, **what: object) -> Frames:
    return [(micros, pause(**what)) for micros in range(start, end, step)]


def flow(times: Iterable[int], src: str = A, dst: str = B, qpn: int = 0x20, pcp: int | None = None,
         tos: Callable[[int], int] = lambda nth: 26 << 2 | ECT, cnp: Callable[[int], bool] = lambda nth: False,
         acks: bool = True, ack_tos: int = 26 << 2) -> Frames:
    """SENDs of four packets at these microseconds. Each has an ACK, and some packets get a CNP."""
    frames, there, back = [], (mac_of(src), mac_of(dst), pcp), (mac_of(dst), mac_of(src), pcp)
    for nth, micros in enumerate(times):
        opcode, psn = (SEND_FIRST, SEND_MIDDLE, SEND_MIDDLE, SEND_LAST)[nth % 4], (qpn << 17) + nth
        frames.append((micros, link(roce(src, dst, qpn, opcode, psn, payload=bytes(256), tos=tos(nth)), *there)))
        if acks and opcode == SEND_LAST:
            frames.append((micros + 1, link(roce(dst, src, qpn + 0x100, ACK, psn, b"\x1f\0\0\0", tos=ack_tos), *back)))
        if cnp(nth):
            frames.append((micros + 1, link(roce(dst, src, qpn + 0x100, CNP, 0, payload=bytes(16), tos=48 << 2), *back)))
    return frames


def capture(*parts: Frames) -> bytes:
    return pcap((10**15 + micros, frame) for micros, frame in sorted(sum(parts, []), key=lambda each: each[0]))


def interrupted(until: int, packets: int = 10, step: int = 10) -> list[int]:
    """The times of a sender that stops after some packets, in mid-message by default, and goes on later."""
    return [nth * step + (until if nth >= packets else 0) for nth in range(20)]


def expect_story(what: str, data: bytes, wanted: list[str], *phrases: str) -> dict:
    report = decode(data)
    expect_equal(what, kinds(report), wanted)
    told = " ".join(report["capture"]["notes"] + [each["text"] for each in report["problems"]])
    for phrase in phrases:
        assert phrase in told, (what, phrase, told)
    return report


def pauses() -> None:
    data = capture(flow(interrupted(20000)), flow(range(0, 20000, 250), qpn=0x21, tos=lambda nth: 0), storm(100, 20100))
    report = expect_story("a storm", data, ["pause"], f"{SWITCH} paused priority 3 for about 20 ms",
                          f"stalled #1 ({A} QP 0x120)", "up to a link rate of 168 Gb/s")
    expect_members("its problem", report["problems"][0], packet=None, psn=None, connection=None, connections=[1],
                   time_ns=100000, end_ns=20100000)
    expect_members("its run", *report["pauses"], sender=SWITCH, priority=3, start_ns=100000, end_ns=20100000,
                   frames=100, resumed=False, connections=[1])
    expect_members("its stall", *report["stalls"], connection=1, start_ns=90000, end_ns=20100000, cause="pause",
                   **{"from": 0})
    expect_equal("the connections' problems", [each["problems"] for each in report["connections"]], [1, 0])
    assert "! Paused by flow control" in text(data)

    stopped, held = flow(interrupted(20000)), storm(100, 20100)
    for what, parts, stalls in [
            ("another priority", [stopped, storm(100, 20100, priority=4)], False),
            ("the whole link", [stopped, storm(100, 20100, priority=None)], True),
            ("the receiver pauses", [stopped, storm(100, 20100, sender=mac_of(B))], True),
            ("the sender pauses the other direction", [stopped, storm(100, 20100, sender=mac_of(A))], False),
            ("the VLAN's priority", [flow(interrupted(20000), pcp=5), storm(100, 20100, priority=5)], True),
            ("the VLAN's priority overrides the DSCP", [flow(interrupted(20000), pcp=5), held], False),
            ("a sender that goes on", [flow(range(0, 21000, 250)), held], False),
            ("between two messages", [flow(interrupted(20000, 8)), held], True),
            ("idle until long after", [flow(interrupted(90000, 8)), held], False),
            ("idle since long before", [flow(interrupted(70000, 8)), storm(50100, 70100)], False),
            ("finished", [flow(range(0, 80, 10)), held], False),
            ("stalled until the capture ends", [flow(range(0, 100, 10)), held], True),
            ("a slow link", [flow(interrupted(900000, step=80)), storm(800, 900000, 150000),
                             [(900700, pause(quanta=0))]], True)]:
        report = expect_story(what, capture(*parts), ["pause"] * stalls)
        expect_equal(what, [each["connections"] for each in report["pauses"]], [[1] * stalls])

    short = [(start + delay, pause(quanta=quanta)) for start in (100, 300, 500) for delay, quanta in ((0, 999), (40, 0))]
    report = expect_story("short pauses", capture(flow(range(0, 800, 10)), short), [],
                          "For 3 pauses, the capture does not show that a QP stalled")
    expect_equal("short pauses", [(each["end_ns"] - each["start_ns"], each["resumed"]) for each in report["pauses"]],
                 [(40000, True)] * 3)
    report = expect_story("no RoCE", capture(storm(0, 60000), storm(160000, 220000)), ["pause"],
                          "for 120 ms of 220 ms, in 2 pauses", "no QP")
    expect_equal("two storms", [each["frames"] for each in report["pauses"]], [300, 300])
    expect_story("rare frames", capture(storm(0, 2000000, 100000)), [], "20 pause frames")

    waits = [request(SEND, 1), response(ACK, 1, RNR), 5, request(SEND, 1), response(ACK, 1),
             request(SEND, 2), 70, request(SEND, 2), response(ACK, 2)]
    expect_equal("other stalls", [(each["cause"], each["from"], (each["end_ns"] - each["start_ns"]) // MS)
                                  for each in decode(pcap(timed(waits)))["stalls"]], [("rnr", 0, 5), ("timeout", 0, 70)])


def marked(wanted: Callable[[int], bool]) -> Callable[[int], int]:
    return lambda nth: 26 << 2 | (CE if wanted(nth) else ECT)


def marks() -> None:
    def late(nth: int) -> bool:
        return nth >= 80

    def some(nth: int) -> bool:
        return nth >= 80 and nth % 8 == 0

    for step in (2, 4000):
        steady = range(0, 200 * step, step)
        slowing = [nth * step + max(nth - 80, 0) * step for nth in range(200)]
        expect_story("CNPs that work", capture(flow(slowing, tos=marked(late), cnp=some)), [], "1 QP slowed down")
        expect_story("ignored CNPs, at the sender", capture(flow(steady, cnp=some)), ["cnp"], "gets 15 CNPs")
    report = expect_story("ignored CNPs, at the receiver", capture(flow(steady, tos=marked(late), cnp=some)), ["cnp"])
    expect_equal("the counts", [(end["marked_packets"], end["cnps_sent"], end["cnps_received"])
                                for end in report["connections"][0]["ends"]], [(120, 0, 15), (0, 15, 0)])
    expect_story("a port's steady rate", capture(flow(steady, tos=marked(some), cnp=some)), [], "too little")
    expect_story("congested from the start", capture(flow(steady, cnp=lambda nth: nth % 8 == 0)), [], "25 CNPs")
    expect_story("few CNPs", capture(flow(steady, cnp=lambda nth: nth in (80, 190))), [], "2 CNPs")
    expect_story("unanswered marks", capture(flow(steady, tos=marked(some))), ["ecn"], f"{B} QP 0x20 gets 15 marked")
    expect_story("one direction", capture(flow(steady, tos=marked(some), acks=False)), [], "15 congestion marks")
    expect_story("few marks", capture(flow(steady, tos=marked(lambda nth: nth % 50 == 0))), [], "4 congestion marks")

    def sender(nth: int, host: int, start: int = 0) -> Frames:
        return flow([start + micros // 1000 for micros in slowing], f"198.51.100.{10 + host}", qpn=0x20 + nth,
                    tos=marked(some), cnp=some)

    data = capture(*(sender(nth, nth) for nth in range(3)))
    report = expect_story("an incast", data, ["incast"], f"3 hosts congest the path to {B}", "3 QPs slowed down")
    expect_members("an incast", report["problems"][0], connections=[1, 2, 3])
    expect_members("one of its QPs", *decode(data, "--qp", "0x22")["problems"], text=report["problems"][0]["text"],
                   connection=3, connections=[3])
    expect_story("three QPs of one host", capture(*(sender(nth, 0) for nth in range(3))), [])
    for vnis, wanted in (((1, 1, 2, 2), []), ((1, 2, 2, 2), ["incast"])):
        tunnelled = [(micros, ethernet(ipv4(A, C, 17, udp(4789, struct.pack(">II", 8 << 24, vni << 8) + frame))))
                     for nth, vni in enumerate(vnis) for micros, frame in sender(nth, nth)]
        expect_story(f"senders in the VNIs {vnis}", capture(tunnelled), wanted)
    expect_story("three hosts in turn", capture(*(sender(nth, nth, nth * 600) for nth in range(3))), [])


def dscp() -> None:
    times = range(0, 400, 10)
    expect_story("a change", capture(flow(times, tos=lambda nth: 26 << 2 | ECT if nth < 30 else 0)), ["dscp"],
                 "from 26 to 0, for 10 packets; the ECN field is cleared")
    expect_story("the classes of ACKs and CNPs", capture(flow(times, ack_tos=0, cnp=lambda nth: nth == 9)), [])
    before = flow(times, acks=False)
    after = [(micros + 3, link(frame, SWITCH, mac_of(B))) for micros, frame in flow(times, acks=False, tos=lambda nth: ECT)]
    expect_story("two points", capture(before, after), [], "40 packets seen both with DSCP 26 and with DSCP 0")
    expect_story("two points, one with a gap", capture(before[:20] + before[26:], after), [], "34 packets seen both")
    for name, frames in (("before.pcap", before[:20] + before[26:]), ("after.pcap", after)):
        with open(name, "wb") as file:
            file.write(capture(frames))
    report = decode("after.pcap", "before.pcap")
    expect_equal("a file from each point", kinds(report), [])
    assert "34 packets seen both" in " ".join(report["capture"]["notes"]), report["capture"]


def percentiles() -> None:
    chance = random.Random(1)
    for count in (1, 10, 1001):
        micros = [int(10 ** chance.uniform(0, 7)) for _ in range(count)]
        frames, now = [], 0
        for psn, latency in enumerate(micros):
            frames += [(now, request(WRITE, psn, headers=reth(8))), (now + latency, response(ACK, psn))]
            now += latency + 1
        wanted = {key: sorted(micros)[math.ceil(count * share / 1000) - 1] * 1000
                  for key, share in (("p50", 500), ("p90", 900), ("p99", 990), ("p99_9", 999))}
        expect_members(count, decode(capture(frames))["connections"][0]["ends"][0]["latency_ns"], **wanted)
        expect_equal("percentiles in the text", "p99.9" in text(capture(frames)), count >= 10)


def filters() -> None:
    refused = [(30000, roce(C, B, 0x40, SEND, 7)), (30010, roce(B, C, 0x41, ACK, 7, b"\x62\0\0\0"))]
    data = capture(flow(interrupted(20000)), storm(100, 20100), flow(range(25000, 25080, 10), A, C, 0x21), refused)
    whole = decode(data, "--packets")
    for options, numbers, problems in [
            ("", [1, 2, 3], ["pause", "nak_access"]),
            (f"--host {C}", [2, 3], ["nak_access"]),
            (f"--host ::ffff:{A} --qp 0x21 --qp 0x40", [2], []),
            (f"--host {A} --host {C} --to 26ms", [1, 2], ["pause"]),
            ("--problem error", [3], ["nak_access"]),
            ("--problem warning", [1], ["pause"]),
            ("--problem pause --problem nak_access", [1, 3], ["pause", "nak_access"]),
            ("--problem loss", [], []),
            ("--problem pause --from 0.021", [], []),
            ("--from 5ms --to 6000us", [1], ["pause"]),
            ("--from 25.015ms", [2, 3], ["nak_access"])]:
        report = decode(data, "--packets", *options.split())
        expect_equal(options, ([each["number"] for each in report["connections"]], kinds(report)), (numbers, problems))
        expect_equal(options, report["capture"]["packets"], len(report["packets"]))
        for array in ("problems", "operations", "packets", "stalls"):
            assert all(each in whole[array] for each in report[array]), (options, array)
        expect_equal(options, text(data, *options.split()).count(" ! "), len(problems))
    report = decode(data, "--packets", "--from", "25.01ms", "--to", "25030µs")
    expect_equal("a window", [each["time_ns"] // 1000 for each in report["packets"]], [25010, 25020, 25030])
    expect_equal("a window", (report["pauses"], report["stalls"]), ([], []))
    assert "The filters hide 2 problems" in " ".join(report["capture"]["notes"])

    def native(slid: int, grh: bytes = b"") -> tuple[int, bytes]:
        """An ERF record of an InfiniBand SEND to LID 9."""
        body = grh + request(SEND, 1, qpn=slid + 0x20)[42:]
        packet = struct.pack(">BBHHH", 0, 3 if grh else 2, 9, 2 + len(body) // 4, slid) + body + bytes(2)
        return slid, struct.pack(">QBBHHH", 0, 21, 4, 16 + len(packet), 0, len(packet)) + packet

    grh = struct.pack(">IHBB", 6 << 28, 24, 0x1B, 1) + b"".join(b"\xfe\x80" + bytes(13) + bytes([n]) for n in (1, 2))
    infiniband = pcap([native(4), native(16), native(5, grh)], link=197)
    for host, numbers in [("4", [1]), ("0x10", [2]), ("LID 16", [2]), ("5", [3]), ("fe80::1", [3]), ("9", [1, 2, 3])]:
        expect_equal(host, [each["number"] for each in decode(infiniband, "--host", host)["connections"]], numbers)

    for options, phrase in [("--host 65536", "a LID from 1 to 65535"),
                            ("--host node7", "an IPv4 address"), ("--host 192.0.2.1", "by leaving out --host"),
                            ("--from 5parsecs", "ns, us, ms, s and min"), ("--to -1", "since the first frame"),
                            ("--to 1.2.3", "since the first frame"), ("--to 99999999999999", "since the first frame"),
                            ("--from 2 --to 1", "later than --to"), ("--from 5", "the capture ends 30 ms"),
                            ("--problem storm", "pause, incast"), ("--problem=", "error, warning")]:
        done = run(data, *options.split())
        assert done.returncode == 125 and phrase in done.stderr.decode(), (options, done)


def random_traffic(rounds: str) -> None:
    """Whatever the pauses, marks and times, the report is consistent and a window only hides problems."""
    for seed in range(int(rounds)):
        chance, frames = random.Random(seed), []
        for nth in range(chance.randrange(5)):
            times = interrupted(chance.choice((0, 3000, 30000)), chance.randrange(20)) + list(range(31000, 31400, 5))
            frames += flow(times, f"198.51.100.{10 + nth}", qpn=0x20 + nth, pcp=chance.choice((None, 0, 3)),
                           tos=lambda _: chance.choice((106, 106, 107, 3)), cnp=lambda _: chance.random() < 0.1)
        for _ in range(4):
            start = chance.randrange(300)
            frames += storm(start, start + chance.choice((1, 3000, 30000)), 500, priority=chance.choice((None, 0, 3)),
                            quanta=chance.choice((0, 1, 0xFFFF)), sender=chance.choice((SWITCH, mac_of(B))))
        frames.sort(key=lambda each: each[0])
        data = pcap((10**15 + micros + chance.choice([0] * 60 + [-10**7, 10**14]), frame) for micros, frame in frames)
        whole, window = decode(data), decode(data, "--to", f"{chance.randrange(32000)}us")
        assert all(each in whole["problems"] for each in window["problems"]), seed
        for report in (whole, window):
            numbers = {each["number"] for each in report["connections"]}
            assert all(numbers.issuperset(each["connections"]) for each in report["problems"] + report["pauses"]), seed
            assert all(each["start_ns"] <= each["end_ns"] for each in report["pauses"] + report["stalls"]), seed
        expect_equal(seed, text(data, "--all").count(" ! "), len(whole["problems"]))


def many_flows() -> None:
    """As many QPs as the decoder follows are marked and then stalled, and the memory stays bounded."""
    def frames() -> Iterable[tuple[int, bytes]]:
        for turn, opcode in enumerate((SEND, SEND, SEND, SEND_FIRST, SEND_LAST)):
            if opcode == SEND_LAST:
                yield from storm(140000, 2140000, 10)
            for nth in range(32768):
                micros = turn * 35000 + nth + 2000000 * (opcode == SEND_LAST)
                host, psn = f"10.0.{nth >> 8}.{nth & 255}", nth * 256 + turn
                yield micros, roce(host, B, nth + 2, opcode, psn, payload=bytes(256), tos=26 << 2 | CE)
                yield micros, roce(B, host, nth + 2, ACK, psn, b"\x1f\0\0\0")

    with open("many.pcap", "wb") as file:
        file.writelines(pcap_parts(frames()))
    done = subprocess.run(["softnic", "decode", "many.pcap"], capture_output=True, check=True, text=True, timeout=120)
    told = " ".join(done.stdout.split())
    assert "32,768 hosts congest" in told and "and 32,764 more; with a frame" in told, told
    peak_kib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    assert peak_kib < 200 * 1024, peak_kib


def incasts(*parts: Frames) -> list[str]:
    return [each["text"] for each in decode(capture(*parts))["problems"] if each["kind"] == "incast"]


def incast_without_marks() -> None:
    def lossy(src: str, dst: str, qpn: int, naks: int = 4) -> Frames:
        return flow(range(0, 400, 10), src, dst, qpn) + [
            (55 + 80 * nth, roce(dst, src, qpn + 0x100, ACK, (qpn << 17) + 5 + 8 * nth, b"\x60\0\0\0", tos=26 << 2))
            for nth in range(naks)]

    def paused(src: str, qpn: int) -> Frames:
        return flow([nth * 10 + (nth + 2) // 8 * 5000 for nth in range(48)], src, B, qpn)

    to_b, to_c = ([lossy(src, dst, qpn + nth) for nth, src in enumerate(SENDERS)] for dst, qpn in ((B, 0x20), (C, 0x30)))
    [told] = incasts(*to_b)
    assert f"3 hosts congest the path to {B}" in told and "12 NAKs for lost packets" in told, told
    expect_equal("two hosts", incasts(*to_b[:2]), [])
    expect_equal("few losses", incasts(*to_b[:2], lossy(SENDERS[2], B, 0x22, 3)), [])
    expect_equal("losses everywhere", incasts(*to_b, *to_c), [])
    frames = [frame for start in range(55, 30000, 5080) for frame in ((start, pause()), (start + 4990, pause(quanta=0)))]
    [told] = incasts(frames, *(paused(src, 0x20 + nth) for nth, src in enumerate(SENDERS)))
    assert "18 stalls by pause frames" in told, told

    def one_loss_on_each_qp(qps: int, step: int) -> list[Frames]:
        return [[(micros + qp * step + nth, frame) for micros, frame in lossy(src, B, 0x20 + 8 * nth + qp, 1)]
                for nth, src in enumerate(SENDERS) for qp in range(qps)]

    [told] = incasts(*one_loss_on_each_qp(4, 1000))
    assert "3 hosts congest" in told and "12 NAKs for lost packets" in told, told
    expect_equal("few losses on many QPs", incasts(*one_loss_on_each_qp(3, 1000)), [])
    expect_equal("rare losses on many QPs", incasts(*one_loss_on_each_qp(4, 2000000)), [])


def incast_of_reads() -> None:
    def reads(requests: list[int], responses: list[int], psns: Iterable[int] = range(4)) -> list[Frames]:
        """B reads from three hosts, and each READ shows at these microseconds after its start."""
        return [[(psn * 30000 + micros + nth, frame) for psn in psns for times, frame in (
                    (requests, roce(B, src, 0x20 + nth, READ, (nth << 17) + psn, reth(8))),
                    (responses, roce(src, B, 0x120 + nth, DATA, (nth << 17) + psn, b"\x1f\0\0\0", bytes(8))))
                 for micros in times] for nth, src in enumerate(SENDERS)]

    [told] = incasts(*reads([0, 20000], [10, 20010]))
    assert f"3 hosts congest the path to {B}" in told and "12 repeated READs" in told, told
    expect_equal("two hosts", incasts(*reads([0, 20000], [10, 20010])[:2]), [])
    expect_equal("few losses", incasts(*reads([0, 20000], [10, 20010], range(3))), [])
    expect_story("copies", capture(*reads([0, 20], [10, 30])), [])
    expect_story("responses that are stamped early", capture(*reads([30], [0])), [])
    again = [0, 3000, 6000, 9000, 12000]
    [problem] = decode(capture(reads(again, [micros + 10 for micros in again], [0])[0]))["problems"]
    assert problem["kind"] == "no_answer" and "Congestion" in problem["cause"], problem


def incast_of_datagrams() -> None:
    def paused(delays: list[int]) -> Frames:
        """Three hosts are paused after each datagram, and send the next this long after the resume frame."""
        starts = range(0, 10000 * len(delays), 10000)
        return [(start + delay, pause(quanta=quanta)) for start in starts for delay, quanta in ((10, 0xFFFF), (9000, 0))
                ] + [(micros + nth, roce(src, B, 0x20, UD_SEND, psn, struct.pack(">II", 1, 0x30), bytes(8), tos=26 << 2))
                     for nth, src in enumerate(SENDERS)
                     for psn, micros in enumerate([0] + [start + 9000 + delay for start, delay in zip(starts, delays)])]

    expect_story("senders that wait for the resume frame", capture(paused([5] * 6)), ["pause", "incast"],
                 f"3 hosts congest the path to {B}", "12 stalls by pause frames")
    expect_story("senders with a pace of their own", capture(paused([990] * 6)), [], "does not show that a QP stalled")
    expect_story("coincidences", capture(paused([5, 5, 990] * 3)), [])


def example(path: str) -> None:
    """Write the capture that docs/capturing.md works through."""
    stalled = [nth * 100 + (80000 if nth > 201 else 0) for nth in range(400)]
    with open(path, "wb") as file:
        file.write(capture(flow(stalled), storm(20150, 100150, 150, sender=mac_of(B)),
                           flow(range(50, 120000, 300), A, C, 0x21, tos=lambda nth: 0)))


if __name__ == "__main__":
    main(globals())
