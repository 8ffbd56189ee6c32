"""No verdict without evidence, and one story from several capture points."""
import collections
import json
import os
import random
import struct
import subprocess
from collections.abc import Iterable
from typing import NamedTuple

from fuzz import MODES, SRD, mutate_frame
from helpers import *
from scenarios import NAK, OK, REP, REQ, SCENARIOS, D, R, S

US, MS = 1000, 1000000
Frames = list[tuple[int, bytes]]  # Each has its time in nanoseconds.


class Sending(NamedTuple):
    time_ns: int
    host: int
    lost: bool
    frame: bytes
    delay_ns: int = 0

    @property
    def key(self) -> tuple[int, int]:
        """The QP that it goes to, and its PSN."""
        return int.from_bytes(self.frame[47:50], "big"), int.from_bytes(self.frame[51:54], "big")


def seen_at(host: int, sendings: list[Sending], offset_ns: int = 0) -> Frames:
    """What a capture at @host shows. Packets take 4 µs to the other host, and are lost on the way."""
    return sorted(((10**18 + each.time_ns + offset_ns + (each.host != host) * (4 * US + each.delay_ns), each.frame)
                   for each in sendings if each.host == host or not each.lost), key=lambda each: each[0])


def by_time(frames: Iterable[tuple[int, bytes]]) -> Frames:
    return sorted(frames, key=lambda each: each[0])


def save(name: str, frames: Frames, snap: int = 65535) -> str:
    with open(name, "wb") as out:
        out.write(struct.pack("<IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, snap, ETHERNET))
        for time_ns, frame in frames:
            out.write(struct.pack("<4I", *divmod(time_ns, 10**9), min(len(frame), snap), len(frame)) + frame[:snap])
    return name


def decode_all(*names: str) -> dict:
    return decode(names[-1], *names[:-1])


def routed(frame: bytes) -> bytes:
    """The frame one hop later, with other MAC addresses and a lower TTL."""
    return b"\2" * 12 + frame[12:22] + bytes([frame[22] - 1]) + frame[23:]


# ---- Made-up exchanges ----

def with_ip_ids(steps: list) -> list:
    """Give each frame an IP ID of its own."""
    return [step[:14] + seal(step[14:18] + struct.pack(">H", 1000 + i) + step[20:]) if isinstance(step, bytes) else step
            for i, step in enumerate(steps)]


def one_point():
    twice = with_ip_ids([S(1), OK(1), S(2), OK(2)])
    for name, steps, wanted, phrase, resent in [
        ("accepted disorder", [S(2), S(1), S(5), S(3), S(4), OK(5)], [], "3 packets out of order", 0),
        ("a late packet after its ACK", [S(1), S(3), OK(3), S(2)], [], "1 packet out of order", 0),
        ("a gap filled once, much later", [S(1), S(3), 70, S(2), OK(3)], [], "either the receiver accepted", 0),
        ("a gap filled, and the rest resent", [S(1), S(4), 70, S(2), S(3), S(4), OK(4)], ["loss"],
         "or else the capture missed it", 3),
        ("a copy", [S(1), S(2), S(3), S(2), OK(3)], [], "either the capture or the network made", 0),
        ("a late copy with its IP ID", [*twice, 67, twice[2]], [], "1 repeat", 0),
        ("a second sending with another", with_ip_ids([S(1), OK(1), 1, S(1), OK(1)]), ["ack_loss"], "", 1),
        ("a quick one that a NAK asks for", [S(1), S(2), NAK(1), S(1), S(2), OK(2)], ["loss"], "", 2),
        ("a quick one that an RNR NAK asks for", [S(1), NAK(1, RNR), S(1), OK(1)], ["rnr"], "", 1),
        ("one that may be a copy", [S(1), S(2), 3, S(2), OK(2)], ["timeout"], "or else the second is a copy", 1),
        ("a resending out of order", with_ip_ids([S(1), S(2), S(3), 67, S(2), S(1), S(3), OK(3)]), ["timeout"], "", 3),
        ("a copy of a CM message", [REQ, 3, REQ, REP, S(1), OK(1), S(2), OK(2)], [], "1 repeat", 0),
        ("a late copy on UC", [*(request(UC | SEND, psn) for psn in (1, 2, 3)), 67, request(UC | SEND, 1)], [],
         "1 repeat", 0),
    ]:
        report = decode(pcap(timed(steps)))
        expect_equal(name, kinds(report), wanted)
        expect_equal(name, sum(end["resent_packets"] for end in report["connections"][0]["ends"]), resent)
        expect_members(name, report["capture"], missed_packets=0)
        said = " ".join(report["capture"]["notes"] + [each["text"] for each in report["problems"]])
        assert phrase in said, (name, said)


def two_readings():
    """Two merged clocks that overlap in part look like two hosts that time out together."""
    def both_ways(psns):
        return [frame for psn in psns for frame in (S(psn), roce(B, A, 0x10, SEND, 500 + psn, payload=bytes(8)))]

    first, end = both_ways(range(1, 25)), [OK(24), roce(A, B, 0x20, ACK, 524, b"\x1f\0\0\0")]
    again = both_ways(range(17, 25))
    report = decode(pcap(timed([*first, 3, *again, *end])))
    expect_equal("the problems", kinds(report), [])
    assert any(note.startswith("16 repeats among them") and "timed out together" in note
               for note in report["capture"]["notes"]), report["capture"]
    for name, steps, wanted in [("with IP IDs", with_ip_ids([*first, 3, *again, *end]), 2),
                                ("after a long timer", [*first, 67, *again, *end], 2),
                                ("from one host", [*first, 3, *again[::2], *end], 1)]:
        report = decode(pcap(timed(steps)))
        expect_equal(name, kinds(report), ["timeout"] * wanted)
        expect_equal(name, report["capture"]["notes"], [])
    alone = [roce(A, A, 0x20, SEND, psn, payload=bytes(8)) for psn in range(24)]
    expect_equal("on loopback", kinds(decode(pcap(timed([*alone, 3, *alone[16:]])))), ["timeout"])
    for seed in (931, 1511, 1641):
        damaged_captures(seed, 1)


def loopback():
    """Most packets are sent twice, and are no copies, because the ACKs between them come once."""
    def burst(first):
        sends = [roce(A, A, 0x20, SEND, psn, payload=bytes(8)) for psn in range(first, first + 10)]
        return [sends[0], sends[2], sends[1], *sends[3:], roce(A, A, 0x10, ACK, first + 1, b"\x60\0\0\0"),
                *sends[1:], roce(A, A, 0x10, ACK, first + 9, b"\x1f\0\0\0")]

    report = decode(pcap(timed(frame for first in range(0, 40, 10) for frame in burst(first))))
    expect_equal("the problems", kinds(report), ["reorder"] * 4)
    expect_members("the capture", report["capture"], copies=0)


def early_answers():
    report = decode(pcap(timed([OK(1), D(2), S(1), R(2), OK(3), S(3), S(4), OK(4)])))
    expect_equal("the problems", kinds(report), [])
    expect_equal("the operations", [(each["outcome"], each["partial"], each["latency_ns"]) for each in report["operations"]],
                 [("completed", False, None)] * 4)
    expect_members("the requester", report["connections"][0]["ends"][0], latency_ns=None)
    assert "different clocks" in report["capture"]["notes"][0], report["capture"]


def exchange(steps: list, lost: Iterable[int] = (), delays: dict[int, int] | None = None) -> list[Sending]:
    """Healthy traffic and then @steps. @lost and @delays name frames of @steps by their number, from 0."""
    start = [each for psn in range(-20, 0) for each in (S(psn), OK(psn))]
    return [Sending(micros * US - 10**18, frame[29] != 2, i in lost, frame, (delays or {}).get(i, 0))
            for i, (micros, frame) in enumerate(timed(with_ip_ids(start + steps)), -len(start))]


TROUBLES = [
    (exchange([S(0), S(1), NAK(0), S(0), S(1), OK(1)], [0]), "loss", "lost", 0, "was lost between a.pcap and b.pcap"),
    (exchange([S(0), 67, S(0), OK(0)], [0]), "timeout", "lost", 0, "the first was lost between a.pcap and b.pcap"),
    (exchange([S(0), OK(0), 67, S(0), OK(0)], [1]), "ack_loss", "lost", 1, "answer was lost between b.pcap and a.pcap"),
    (exchange([R(0), R(1), D(0), D(1), R(0), R(1), D(0), D(1)], [2]), "response_loss", "lost", 1,
     "was lost between b.pcap and a.pcap"),
    (exchange([S(0), 67, S(0), OK(0)], delays={0: 66 * MS}), "timeout", "delayed", 0,
     "delayed between a.pcap and b.pcap, and took 66 ms"),
    (exchange([S(0), S(1), NAK(0), S(0), S(1), OK(1)], delays={0: 12 * US}), "reorder", "reordered", 0,
     "was reordered between a.pcap and b.pcap"),
]


def two_points():
    for sendings, kind, fate, after, phrase in TROUBLES:
        for offset_ns in (0, 3 * MS, -3600 * 1000 * MS):
            names = save("a.pcap", seen_at(0, sendings)), save("b.pcap", seen_at(1, sendings, offset_ns))
            report = decode_all(*names)
            expect_equal(phrase, kinds(report), [kind])
            problem = report["problems"][0]
            expect_equal(phrase, problem["place"], dict(fate=fate, after_point=after, before_point=1 - after))
            assert phrase in problem["text"], problem
            expect_members(phrase, report["capture"], packets=len(sendings))
            expect_members(phrase, report["capture"]["points"][1], clock="two_way", clock_offset_ns=offset_ns,
                           clock_error_ns=4 * US)
            expect_members(phrase, report["operations"][0], file="a.pcap", frame=1, time_ns=0, latency_ns=14 * US)
        assert f"frame {problem['frame']} of {problem['file']}: " in text(names[1], names[0])


def three_points():
    sendings = TROUBLES[0][0]
    middle = by_time((time_ns + (2 if frame[29] == 2 else -2) * US - MS, frame) for time_ns, frame in seen_at(0, sendings))
    names = save("b.pcap", seen_at(1, sendings, MS)), save("a.pcap", seen_at(0, sendings)), save("switch.pcap", middle)
    assert "was lost between switch.pcap and b.pcap" in decode_all(*names)["problems"][0]["text"]


def both_hosts(sendings: list[Sending]) -> tuple[str, str]:
    return save("a.pcap", seen_at(0, sendings)), save("b.pcap", seen_at(1, sendings))


def dead_return_path():
    """Every point tells of the same error, whether or not it sees the answers."""
    for tries in ([S(0), S(1), OK(0), OK(1)], [R(0), R(1), D(0), D(1)]):
        a, b = both_hosts(exchange([*tries, 67] * 5, [i for i in range(20) if i % 4 > 1]))
        for names in ([a], [b], [a, b]):
            report = decode_all(*names)
            expect_equal(names, kinds(report), ["no_answer"])
            problem = report["problems"][0]
            assert "was sent 5 times" in problem["text"], problem
            expect_equal(names, "never got the answer" in problem["text"], b in names)
            expect_equal(names, [each["outcome"] for each in report["operations"]], ["completed"] * 20 + ["unanswered"] * 2)
            expect_members(names, report["connections"][0]["ends"][0]["latency_ns"],
                           max=(14 if a in names else 6) * US, p99_9=(14 if a in names else 6) * US)
        expect_equal("the place", problem["place"], dict(fate="lost", after_point=1, before_point=0))
    tries = [S(0), OK(0), 67] * 5
    expect_equal("the last ACK arrives", kinds(decode_all(*both_hosts(exchange(tries, [1, 3, 5, 7])))), ["ack_loss"])
    for name, steps in [("the requester goes on", [*tries, S(1), OK(1)]), ("two resendings", tries[:9]),
                        ("it stops with retries left", [*tries, 500, ethernet(bytes(60))])]:
        expect_equal(name, kinds(decode(pcap(timed(steps)))), ["ack_loss"])


def unreliable_loss():
    """The first and the last packet count too, although they lie outside the second file's times."""
    for opcode, headers in ((UC | SEND, b""), (UD_SEND, bytes(7) + b"\x10")):
        steps = with_ip_ids([request(opcode, psn, headers=headers) for psn in range(20)])
        sendings = [Sending(i * 10 * US, 0, i in (0, 7, 19), frame) for i, frame in enumerate(steps)]
        for offset_ns, order in ((0, 1), (0, -1), (3 * MS, 1), (3 * MS, -1)):
            names = save("a.pcap", seen_at(0, sendings)), save("b.pcap", seen_at(1, sendings, offset_ns))
            report = decode_all(*names[::order])
            expect_equal("the problems", kinds(report), [])
            expect_equal("missed", [each["missed_packets"] for each in report["capture"]["points"]], [0, 3][::order])
            assert any(note.startswith("3 packets of UC or UD seen at a.pcap but not at b.pcap: either the network")
                       and "or the capture" in note for note in report["capture"]["notes"]), report["capture"]
        assert "UC or UD" not in text(*both_hosts([each._replace(lost=False) for each in sendings]))


def black_hole():
    tries = [S(0), 67] * 4
    problem, = decode_all(*both_hosts(exchange(tries, range(4))))["problems"]
    expect_members("no sending arrives", problem, kind="no_answer", place=dict(fate="lost", after_point=0, before_point=1))
    assert "every resending was lost between a.pcap and b.pcap, unless the capture" in problem["text"], problem
    assert "drops the requests" in problem["cause"] and "QP" not in problem["cause"], problem
    for lost in ([], [3]):
        problem, = decode_all(*both_hosts(exchange(tries, lost)))["problems"]
        expect_members("the peer is silent", problem, kind="no_answer", place=None)
        assert "its QP was destroyed" in problem["cause"], problem
    for frames in ([], [(10**18, ethernet(bytes(60)))]):
        for order in (1, -1):
            capture = decode_all(*("a.pcap", save("none.pcap", frames))[::order])["capture"]
            expect_equal("the points", [(each["name"], each["missed_packets"]) for each in capture["points"]],
                         [("a.pcap", 0), ("none.pcap", 44)][::order])
            assert capture["notes"][0].startswith("none.pcap has no RoCE packet: either"), capture
            assert not any("clock" in note for note in capture["notes"]), capture


def only_resendings():
    """The sendings look alike, so they give no offset, but both points did see them."""
    a, b = both_hosts([Sending(i * 67 * MS, 0, False, S(1)) for i in range(5)])
    capture = decode_all(a, b)["capture"]
    expect_members("the capture", capture, packets=5)
    expect_equal("the note", capture["notes"][0],
                 "Apart from resent packets, the other points share too few packets with b.pcap, so its clock is "
                 "not corrected.")
    assert "No other point saw the packets of c.pcap" in text(save("c.pcap", [(10**18, S(1, qpn=0x30))]), a)


def gaps_explained():
    steps = [S(1), S(2), 7, S(2), S(3)]
    for answers in ([], [OK(3)]):
        report = decode(pcap(timed(steps + answers)))
        expect_equal("the problems", kinds(report), ["timeout"])
        expect_equal("no NAK could tell", "no NAK could tell" in report["problems"][0]["cause"], bool(answers))
        expect_equal("the note", "1 RC connection with packets in one direction only" in str(report["capture"]["notes"]),
                     not answers)
    good = pcap(timed([S(1), OK(1)]))
    for tail, reason in ((good, "another pcap file begins there"), (b"\xff" * 40, "length")):
        note, = json.loads(run(good + tail, "--json").stdout)["capture"]["notes"]
        assert note.startswith("The file cannot be read from frame 3 on: ") and reason in note, note


def clocks():
    sendings = exchange([each for psn in range(100) for each in (10, S(psn), OK(psn))])
    save("a.pcap", seen_at(0, sendings))
    save("b.pcap", [(time_ns + (time_ns - 10**18) // 10000, frame) for time_ns, frame in seen_at(1, sendings, 3 * MS)])
    report = decode_all("a.pcap", "b.pcap")
    assert 95000 < report["capture"]["points"][1]["clock_drift_ppb"] < 105000, report["capture"]
    expect_members("with drift", report["capture"], early_answers=0, packets=len(sendings))
    save("b.pcap", seen_at(1, [each for each in sendings if not each.host], 3 * MS))
    capture = decode_all("a.pcap", "b.pcap")["capture"]
    expect_members("one direction", capture["points"][1], clock="one_way", clock_error_ns=None)
    assert "3 ms ahead" in capture["notes"][0] and "only one direction" in capture["notes"][0], capture


def mergecap():
    for sendings, kind, _, _, phrase in TROUBLES[:4]:
        for offset_ns in (3 * MS, -3 * MS):
            names = save("a.pcap", seen_at(0, sendings)), save("b.pcap", seen_at(1, sendings, offset_ns))
            for options in ("-I none", "-F pcap"):
                subprocess.run(["mergecap", *options.split(), "-w", "merged", *names], check=True)
                report = decode("merged")
                expect_equal((phrase, options, offset_ns), kinds(report), [kind])
                expect_members(phrase, report["capture"], packets=len(sendings))
                if options == "-I none":
                    wanted = phrase.replace("a.pcap", "interface 0").replace("b.pcap", "interface 1")
                    assert wanted in report["problems"][0]["text"], report["problems"]


def mutants(first_seed, count):
    """Files that share mutated packets, at any times, give a report or one message."""
    for seed in range(int(first_seed), int(first_seed) + int(count)):
        rng = random.Random(seed)
        steps = [step for scenario in rng.sample(SCENARIOS, 4) for step in scenario[1]] + SRD
        frames = [(micros * US, mutate_frame(rng, frame) if rng.random() < 0.1 else frame) for micros, frame in timed(steps)]
        names = []
        for i in range(rng.choice((2, 3, 32))):
            offset_ns, spread_ns = rng.choice((0, 3 * MS, -10**18, 3 * 10**18)), rng.choice((1, 1, 10**5, 10**12, 4 * 10**18))
            names.append(save(f"{i}.pcap", [((time_ns + offset_ns + rng.randrange(spread_ns)) % (2**32 * 10**9), frame)
                                            for time_ns, frame in frames if rng.random() < 0.8], rng.choice((70, 9000))))
        done = run(names[-1], *MODES[seed % len(MODES)], *names[:-1])
        assert (done.returncode, done.stderr.count(b"\n")) in ((0, 0), (125, 1)), (seed, done.stderr.decode())
        if not done.returncode and "--json" in MODES[seed % len(MODES)]:
            expect_equal(seed, len(json.loads(done.stdout)["capture"]["points"]), len(names))


# ---- The property test ----

def simulate(seed: int, loss_percent: int) -> list[Sending]:
    program = os.path.join(os.environ["STAGE"], "build/tests/harness/programs/sim-traffic")
    lines = subprocess.check_output([program, str(seed), str(loss_percent)], text=True).splitlines()
    return [Sending(int(time_ns), int(host), lost == "1", bytes.fromhex(frame))
            for time_ns, host, lost, frame in map(str.split, lines)]


def spoil(rng: random.Random, frames: Frames) -> Frames:
    """Do to @frames some of what a bad capture does."""
    if rng.random() < 0.4:
        share, change = rng.choice((0.05, 0.5, 1)), rng.choice((routed, bytes))
        frames = by_time(frames + [(time_ns + rng.randrange(3 * US), change(frame))
                                   for time_ns, frame in frames if rng.random() < share])
    if rng.random() < 0.4:
        share = rng.choice((0.02, 0.15))
        frames = [each for each in frames if rng.random() > share]
    if rng.random() < 0.4:
        most_ns = rng.choice((2, 20)) * US
        frames = by_time((time_ns + rng.randrange(most_ns), frame) for time_ns, frame in frames)
    if rng.random() < 0.3:
        frames = frames[rng.randrange(len(frames) // 4 + 1):len(frames) - rng.randrange(len(frames) // 4 + 1)]
    return frames


def spoilt_captures(rng: random.Random, sendings: list[Sending]) -> list[str]:
    layout = rng.choice(("one point", "a clock for each direction", "two files", "merged"))
    offset_ns = rng.choice((0, 30 * US, 3 * MS)) * rng.choice((1, -1))
    first, second = seen_at(0, sendings), seen_at(1, sendings, offset_ns)
    if layout == "two files":
        points = [spoil(rng, first), spoil(rng, second)]
    elif layout == "merged":
        points = [by_time(spoil(rng, first) + spoil(rng, second))]
    elif layout == "one point":
        points = [spoil(rng, first)]
    else:
        points = [spoil(rng, by_time((time_ns + offset_ns * (frame[29] == 1), frame) for time_ns, frame in first))]
    return [save(f"{layout} {i}.pcap", frames, rng.choice((128, 65535, 65535))) for i, frames in enumerate(points)]


def expect_only_true_problems(what: str, report: dict, sendings: list[Sending]) -> None:
    """A problem needs a lost packet on its connection, and a loss that is stated as certain needs that very one."""
    lost = {each.key for each in sendings if each.lost}
    sent = collections.Counter(each.key for each in sendings)
    for problem in report["problems"]:
        ends = report["connections"][problem["connection"] - 1]["ends"]
        qpns = {end["qpn"] for end in ends} | {1}
        assert problem["kind"] in ("loss", "response_loss", "timeout", "ack_loss", "reorder", "cm_repeat", "no_answer",
                                   "duplicate"), (what, problem)
        if problem["kind"] == "duplicate":
            assert any(sent[qpn, problem["psn"]] > 1 for qpn in qpns), (what, problem)
        assert any(qpn in qpns or None in qpns for qpn, _ in lost), (what, problem)
        if problem["kind"] == "loss" and "or else" not in problem["text"]:
            assert any((qpn, problem["psn"]) in lost for qpn in qpns), (what, problem)


def expect_losses_found(what: str, report: dict, sendings: list[Sending], hosts: list[int]) -> None:
    """A capture at @hosts proves the loss of each RC request that they sent, and of each that a NAK asks for."""
    troubled = {end["qpn"] for each in report["connections"] if each["problems"] for end in each["ends"]}
    for each in sendings:
        is_request = each.frame[42] <= READ or each.frame[42] in (FETCH_ADD - 1, FETCH_ADD)
        if each.lost and is_request and each.host in hosts:
            assert each.key[0] in troubled, (what, each.key)
        if not each.lost and each.frame[42] == ACK and each.frame[54] == SEQUENCE_NAK:
            assert each.key[1] in {problem["psn"] for problem in report["problems"]}, (what, each.key)


def expect_right_places(what: str, report: dict) -> None:
    """The simulated network loses packets only between the two hosts, whose files are in their order."""
    for problem in report["problems"]:
        if problem["kind"] == "loss":
            asker = report["connections"][problem["connection"] - 1]["ends"][problem["from"]]
            receiver = int(asker["address"].endswith(".2"))
            assert problem["place"]["after_point"] == 1 - receiver, (what, problem)
            assert problem["place"]["before_point"] in (receiver, None), (what, problem)


def damaged_captures(first_seed, count):
    for seed in range(int(first_seed), int(first_seed) + int(count)):
        rng = random.Random(seed)
        healthy, lossy = simulate(seed, 0), simulate(seed, rng.choice((1, 3)))
        for _ in range(2):
            names = spoilt_captures(rng, healthy)
            expect_equal(f"seed {seed}, healthy, {names}", decode_all(*names)["problems"], [])
        names = spoilt_captures(rng, lossy)
        expect_only_true_problems(f"seed {seed}, lossy, {names}", decode_all(*names), lossy)
        names = save("a.pcap", seen_at(0, lossy)), save("b.pcap", seen_at(1, lossy, rng.choice((3 * MS, -3 * MS))))
        for hosts in ([rng.randrange(2)], [0, 1]):
            report = decode_all(*(names[host] for host in hosts))
            expect_only_true_problems(f"seed {seed}, intact, at {hosts}", report, lossy)
            expect_losses_found(f"seed {seed}, intact, at {hosts}", report, lossy, hosts)
        expect_right_places(f"seed {seed}", report)


if __name__ == "__main__":
    main(globals())
