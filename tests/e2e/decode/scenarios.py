"""Made-up exchanges, for what the reference captures do not hold."""
import random
import re
import struct

from helpers import *

NAK = lambda psn, syndrome=SEQUENCE_NAK: response(ACK, psn, syndrome)
OK = lambda psn: response(ACK, psn)
S = lambda psn, **more: request(SEND, psn, **more)
REQ = cm(A, B, 0x10, {0: b"\0\0\0\1", 8: struct.pack(">Q", 0x1060050), 32: b"\0\0\x10", 50: b"\x10"})
REP = cm(B, A, 0x13, {0: b"\0\0\0\2", 4: b"\0\0\0\1", 12: b"\0\0\x20"})
R = lambda psn: request(READ, psn, headers=reth(8))
D = lambda psn: response(DATA, psn)
READ_3 = request(READ, 1, headers=reth(520))
DATA_3 = [response(DATA_FIRST, 1), response(DATA_MIDDLE, 2), response(DATA_LAST, 3)]
REST = [request(READ, 2, headers=reth(264)), response(DATA_FIRST, 2), DATA_3[2]]

# A name, the packets, the problems, a pattern that the text must match, and how many operations complete.
SCENARIOS = [
    ("loss before the capture", [S(1), S(3), NAK(2), S(2), S(3), OK(3)], ["loss"], "before the capture point", 3),
    ("the first packet lost", [S(2), NAK(1), S(1), S(2), OK(2)], ["loss"], "2 packets resent", 2),
    ("loss across the wrap", [S(-2), S(0), NAK(-1), S(-1), S(0), OK(0)], ["loss"], "PSN 0xffffff", 3),
    ("a message's first packet lost", [S(1), request(SEND_LAST, 3), NAK(2), request(SEND_FIRST, 2),
     request(SEND_LAST, 3), OK(3)], ["loss"], "SEND, 2 packets, 264 bytes, 2 packets resent", 2),
    ("its NAK lost too", [S(1), S(3), 70, S(2), S(3), OK(3)], ["loss"], "2 packets resent", 3),
    ("missed by the capture", [S(1), S(4), OK(4)], [], "2 packets delivered but not captured", 2),
    ("an ACK ahead of its request", [S(1), OK(2), S(2), S(3), OK(3)], [], "", 3),
    ("a lost tail", [S(1), OK(1), S(2), 67, S(2), OK(2)], ["timeout"], "fits timeout 14.*resend early", 2),
    ("a lost ACK", [S(1), OK(1), 67, S(1), OK(1)], ["ack_loss"], "acknowledged, yet sent again", 1),
    ("a peer that dies", [S(1), OK(1), S(2), 67, S(2), 67, S(2)], ["no_answer"], "answered before", 1),
    ("no answer ever", [S(1), 67, S(1), 67, S(1)], ["no_answer"], "drops the packets or their answers", 0),
    ("everything twice", [S(1), S(1), OK(1), OK(1)], [], "2 repeats.*either the capture or the network", 1),
    ("one direction", [S(1), 67, S(1), 67, S(1), S(2), S(3)], ["timeout"], "", 0),
    ("reordering", [S(1), S(3), S(2), S(4), NAK(2), NAK(3), S(3), S(4), OK(4)], ["reorder"], "", 4),
    ("a duplicate", [S(1), S(2), S(2, ip_id=1), S(3), OK(3)], ["duplicate"], "resend early.*only once", 3),
    ("a duplicate on UC", [request(UC | SEND, psn, ip_id=i) for i, psn in enumerate((1, 2, 2))], ["duplicate"],
     "one packet twice", 0),
    ("a duplicate on UD", [request(UD_SEND, psn, headers=bytes(7) + b"\x10", ip_id=i)
     for i, psn in enumerate((1, 2, 2))], ["duplicate"], "is delivered too", 0),
    ("duplicates of ACKs", [S(1), OK(1), OK(1), S(2), OK(2), OK(2)], [], "2 duplicates of an ACK", 2),
    ("an ACK for each resent request", [S(1), S(2), OK(2), 67, S(1), S(2), OK(2), OK(2), S(3), OK(3), OK(3)],
     ["ack_loss"], "1 duplicate of an ACK.*resend early", 3),
    ("corruption", [S(1), damage(S(2)), S(3), NAK(2), S(2), S(3), OK(3)], ["bad_icrc", "loss"],
     "dropped for its wrong ICRC", 3),
    ("no right ICRC", [damage(each) for psn in range(9) for each in (S(psn), OK(psn))],
     ["bad_icrc"] * 2, "NAT", 9),
    ("an ICRC over IP options, without DF", [S(1, options=b"\1" * 4, flags=0), OK(1)], [], "", 1),
    ("a storm of RNR NAKs", [S(1), NAK(1, RNR)] * 20 + [S(1), OK(1)], ["rnr"], "20 RNR NAKs", 1),
    ("a response lost after the capture", [READ_3, *DATA_3, 70, *REST], ["response_loss"], "after the capture point.*resend early", 1),
    ("a late response", [READ_3, DATA_3[0], DATA_3[2], DATA_3[1], *REST], ["response_loss"], "out of order", 1),
    ("a response lost before the capture", [READ_3, DATA_3[0], DATA_3[2], *REST], ["response_loss"],
     "before the capture point", 1),
    ("a response that comes after it is asked for", [READ_3, DATA_3[0], DATA_3[2], REST[0], DATA_3[1], *REST[1:]],
     ["response_loss"], "0x2 came out of order", 1),
    ("one that is never sent anew", [request(READ, 1, headers=reth(776)), DATA_3[0], response(DATA_MIDDLE, 3),
     request(READ, 2, headers=reth(520)), DATA_3[1], response(DATA_LAST, 4), request(READ, 3, headers=reth(264)),
     response(DATA_FIRST, 3), response(DATA_LAST, 4)], ["response_loss"] * 2,
     "0x2 came out of order.*0x3 came out of order", 1),
    ("a whole answer that does", [R(1), R(2), R(3), D(1), D(3), R(2), R(3), D(2), D(2), D(3)], ["response_loss"],
     "0x2 came out of order", 3),
    ("an early response", [READ_3, DATA_3[0], DATA_3[2], DATA_3[1], REST[0], R(3), *REST[1:], D(3)],
     ["response_loss"] * 2, "0x2 came out of order.*0x3 came out of order", 1),
    ("many late responses", [*map(R, range(41)), D(0), *(D(psn + step) for psn in range(1, 41, 2) for step in (1, 0)),
     2, *map(R, range(2, 41)), *map(D, range(2, 41))], ["response_loss"], "0x2 came out of order", 41),
    ("a response lost the second time", [R(1), R(2), R(3), D(2), D(3), 2, R(1), R(2), R(3), D(1), D(3), 2, R(2), R(3),
     D(2), D(3)], ["response_loss"] * 2, "0x1 was lost before.*0x2 was lost before", 3),
    ("a slow last response", [READ_3, *DATA_3[:2], 1, R(3), DATA_3[2], D(3)], ["timeout"], "responder was slow", 1),
    ("a response that the capture missed", [READ_3, DATA_3[0], DATA_3[2], S(4), OK(4)], [], "captured in part", 2),
    ("an invalid request", [READ_3, NAK(1, 0x61)], ["nak_invalid_request"], "max_dest_rd_atomic", 0),
    ("rq_psn far off", [S(0x500000), NAK(7), S(0x500000)], ["psn_mismatch"], "0x500000, but the responder expects 0x7", 0),
    ("rq_psn behind", [S(9), NAK(7), S(9), 67, S(9)], ["psn_mismatch"], "0x9, but the responder expects 0x7", 0),
    ("rq_psn ahead", [S(1), OK(6), 67, S(1), OK(6), 67, S(1), OK(6)], ["psn_mismatch"], "expects 0x7", 0),
    ("congestion", [S(1, tos=3), S(2, tos=2), S(3, tos=3), roce(B, A, 0x10, CNP, 0, payload=bytes(16)), OK(3)],
     [], "2 congestion marks and 1 CNP", 3),
    ("no FIRST", [S(1), request(SEND_LAST, 2), OK(2)], ["violation"], "not preceded by the FIRST", 2),
    ("no LAST", [request(SEND_FIRST, 1), S(2), OK(2)], ["violation"], "before the previous one has ended", 2),
    ("a short FIRST", [request(SEND_FIRST, 1, 100)], ["violation"], "must fill an MTU", 0),
    ("two MTUs", [REQ, REP, S(1, size=1000)], ["violation"], "different path MTUs", 0),
    ("a WRITE against its RETH", [request(WRITE, 1, 8, reth(12))], ["violation"], "the RETH says 12", 0),
    ("a misaligned atomic", [request(FETCH_ADD, 1, headers=reth(0, 0x1004) + bytes(12))], ["violation"], "multiple of 8", 0),
    ("a reserved syndrome", [S(1), NAK(1, 0x7F)], ["violation"], "syndrome 0x7f", 0),
    ("a runt", [S(1), ethernet(ipv4(A, B, 17, udp(4791, b"hello")))], ["malformed"], "shorter than a BTH", 0),
    ("XRC and another's 0xc4", [request(0xA4, 1), request(0xC4, 5, 64)], [], "2 packets of XRC", 0),
    ("a gap on UC", [request(UC | SEND, psn) for psn in (1, 2, 5)], [],
     "2 packets missing on UC.*either the network dropped.*or the capture missed", 0),
    ("UC reordering", [request(UC | SEND, psn) for psn in (1, 3, 2, 4)], [], "1 packet out of order on UC", 0),
    ("an unanswered REQ", [REQ, 4000, REQ, 4000, REQ], ["no_answer"], "REQ was sent 3 times", 0),
    ("a lost RTU", [REQ, REP, 4000, REP], ["cm_repeat"], "REP was sent twice", 0),
    ("a QP number used again", [S(1), OK(1), S(0x400000), OK(0x400000)], [], "2 connections", 2),
    ("pauses, fragments and ICMP", [S(1), ethernet(b"\0\1" + bytes(44), 0x8808), S(2, flags=0x2000),
     ethernet(ipv4(B, A, 1, b"\3\3" + bytes(6) + S(3)[14:]))], [], "1 pause frame.*1 datagram.*1 ICMP", 0),
]


def problems():
    for name, steps, wanted, phrase, completed in SCENARIOS:
        capture = pcap(timed(steps))
        report, output = decode(capture), " ".join(text(capture).split())
        expect_equal(name, kinds(report), wanted)
        expect_equal(name, sum(each["outcome"] == "completed" for each in report["operations"]), completed)
        assert re.search(re.escape(phrase).replace(r"\.\*", ".*"), output), (name, output)


def pairing():
    """Many QPs between two hosts, all from PSN 0, which send and are answered in any order."""
    for seed in range(3):
        rng, count = random.Random(seed), 24
        sent, acked, steps = [0] * count, [0] * count, []
        for _ in range(3000):
            i = rng.randrange(count)
            if sent[i] > acked[i] and rng.random() < 0.5:
                acked[i] = sent[i]
                steps.append(response(ACK, sent[i] - 1, qpn=0x500 + 7 * i % count))
            else:
                steps.append(S(sent[i], qpn=0x100 + i))
                sent[i] += 1
        for start in (0, 1000):
            report = decode(pcap(timed(steps[start:])))
            expect_equal(f"seed {seed} from {start}", pairs(report),
                         sorted((0x500 + 7 * i % count, 0x100 + i) for i in range(count)))
            expect_equal(f"seed {seed} from {start}", kinds(report), [])


def identical_connections():
    """Connections that do exactly the same are told apart by their ports, or said to be a guess."""
    for port, order, how in ((lambda i: 50000 + i, (2, 0, 1), "psn"), (lambda i: 4791, (0, 1, 2), "guess")):
        report = decode(pcap(timed([S(0, qpn=0x100 + i, src_port=port(i)) for i in range(3)] +
                                  [response(ACK, 0, qpn=0x500 + i, src_port=port(i)) for i in order])))
        expect_equal(how, pairs(report), [(0x500 + i, 0x100 + i) for i in range(3)])
        expect_equal(how, {each["paired_by"] for each in report["connections"]}, {how})


def batches():
    def batch(*frames):
        return ethernet(ipv4(A, B, 17, udp(4791, b"".join(frame[42:] for frame in frames))))

    parts = [request(opcode, i, ip_id=i) for i, opcode in enumerate((SEND_FIRST, SEND_MIDDLE, SEND_LAST))]
    report = decode(pcap(timed([batch(*parts), OK(2)])), "--packets")
    expect_equal("the frames", [packet["frame"] for packet in report["packets"]], [1, 1, 1, 2])
    expect_members("the message", report["operations"][0], bytes=520, outcome="completed", partial=False)
    for bad in range(3):
        frames = [damage(part) if i == bad else part for i, part in enumerate(parts)]
        report = decode(pcap(timed([batch(*frames)])), "--packets")
        expect_equal("the ICRCs", [packet["icrc_ok"] for packet in report["packets"]], [i != bad for i in range(3)])
    assert "1 SEND, 520 bytes" in text(pcap(timed([batch(*parts), OK(2)])))
    cut = text(pcap(timed([batch(*parts), OK(2)]), snap=128))
    assert "1 SEND, at least 0 bytes" in cut and "-s 0" in cut, cut
    reads = batch(*(request(READ, i, headers=reth(8), ip_id=i) for i in range(4)))
    for snap, is_too_short in ((128, False), (60, True)):
        notes = " ".join(decode(pcap(timed([reads]), snap=snap))["capture"]["notes"])
        expect_equal(notes, ("-s 0" in notes, "-s 128" in notes), (True, is_too_short))


def filters():
    capture = pcap(timed(each for i in range(3) for each in (
        S(100 * i, qpn=0x20 + i), response(ACK, 100 * i, 0x62 if i == 2 else 31, qpn=0x10 + i))))
    for options, numbers in ((["--qp", "0x21"], [2]), (["--qp=17"], [2]), (["--connection", "3"], [3]),
                             (["--qp", "0x10", "--qp", "0x22"], [1, 3])):
        report = decode(capture, "--packets", *options)
        expect_equal(options, [each["number"] for each in report["connections"]], numbers)
        expect_equal(options, [each["connection"] for each in report["packets"]], sorted(numbers * 2))
        expect_equal(options, kinds(report), ["nak_access"] * (3 in numbers))


def folding():
    steps = [each for psn in range(1000) for each in (S(psn), *([67, S(psn)] if psn == 500 else []), OK(psn))]
    capture = pcap(timed(steps))
    folded = text(capture)
    assert "! Timeout" in folded and "1 packet resent, acknowledged" in folded, folded
    assert folded.count("\n") < 60, folded
    hidden = sum(map(int, re.findall(r"\.\.\.  (\d+) operations", folded)))
    expect_equal("the operations", hidden + folded.count("-> SEND"), 1000)
    expect_equal("with --all", text(capture, "--all").count("-> SEND"), 1000)


def hostile_text():
    capture = pcap(timed([cm(A, B, 0x10, {176: b'say "hi"\x1b[2J\n\xff to the terminal'})]))
    name = b"a\x1b[2J\n\xc2\x9b\xff.pcap"
    open(name, "wb").write(capture)
    output = text(os.fsdecode(name))
    assert output.startswith(r"a\x1b[2J\x0a\xc2\x9b\xff.pcap: 1 RoCEv2 packet"), output
    assert r'private data "say \x22hi\x22\x1b[2J\x0a\xff to the terminal"' in output, output
    expect_members("the JSON", decode(os.fsdecode(name))["capture"], file=output.split(":")[0])
    assert b"cannot open ??2J" in run(os.fsdecode(b"\xc2\x9b2J")).stderr


def long_names():
    def decode_as(*names):
        for name in names:
            os.makedirs(os.path.dirname(name) or b".", exist_ok=True)
            open(name, "wb").write(pcap(timed([S(1), OK(1)])))
        return decode(os.fsdecode(names[1]), os.fsdecode(names[0]))["capture"]

    points = decode_as(b"a/" + b"x" * 70 + b"/roce.pcap", b"b/" + b"x" * 70 + b"/roce.pcap")["points"]
    expect_equal("names that end alike", [each["name"] for each in points],
                 [f"[{number}]...{'x' * 47}/roce.pcap" for number in (1, 2)])
    name = decode_as(b"\1" * 240, ("x" + "é" * 119).encode())["file"]
    assert name.startswith(r"\x01" * 240 + " and x"), name


def refusals():
    good = pcap(timed([S(1), OK(1)]))
    open("good.pcap", "wb").write(good)
    for capture, options, phrase in [
        ("absent.pcap", [], "cannot open absent.pcap: No such file"),
        (".", [], "Is a directory"),
        (b"", [], "standard input is empty"),
        (b"These are not packets.\n" * 3, [], "not a readable pcap or pcapng file"),
        (b"BZh9" + good, [], "compressed with bzip2; use bzip2 -dc"),
        (good[:24], [], "a capture with no packets"),
        (good[:50], [], "ends within its first packet"),
        (good + b"\xff" * 40, [], "cannot be read past frame 2"),
        (pcap([], 105), [], "link type 105 (IEEE802_11)"),
        (pcap(timed([ethernet(bytes(60), 0x8915)])), [], "It holds EtherType 0x8915"),
        (pcap(timed([ethernet(ipv4(A, B, 17, udp(53, bytes(40))))])), [], "no RoCE on UDP port 4791"),
        (pcap(timed([S(1, port=5000)])), [], "add --port 5000"),
        (pcap(timed([S(1, port=5000, size=900)]), snap=96), [], "add --port 5000"),
        (pcap(timed([S(1)]), snap=48), [], "snap length"),
        (good, ["--qp", "5"], "no connection matches the filters; the capture has 1 connection,"),
        (good, ["--qp", "-1"], "it must be a number"),
        (good, ["--port", "65536"], "from 1 to 65535"),
        (good, ["--jsno"], "does not take --jsno"),
        (good, ["other.pcap"], "cannot open other.pcap"),
        (good, ["good.pcap"] * 32, "takes 1 to 32 capture files"),
        (good, ["--html", "good.pcap"], "would overwrite"),
        (good, ["--html", "absent/page.html"], "cannot write absent/page.html"),
        (good, ["--html", "/dev/full"], "No space left"),
    ]:
        done = run(capture, *options)
        assert done.returncode == 125 and phrase in done.stderr.decode(), (phrase, done)
        expect_equal("the lines", done.stderr.count(b"\n"), 1)
    expect_equal("the capture", open("good.pcap", "rb").read(), good)
    expect_equal("--port", len(decode(pcap(timed([S(1, port=5000)])), "--port", "5000")["operations"]), 1)


if __name__ == "__main__":
    main(globals())
