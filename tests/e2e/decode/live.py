"""Checks of captures that the shell tests have just made."""
import collections
import random

from helpers import *
from references import agree_with_tshark


def totals(report):
    return sorted((end["qpn"], end["operations"], end["bytes"])
                  for connection in report["connections"] for end in connection["ends"])


def expect_complete(what, report):
    expect_equal(what, {(each["outcome"], each["partial"]) for each in report["operations"]}, {("completed", False)})
    expect_members(what, report["capture"], missed_packets=0)


def healthy(own, raw):
    """@own is softnic's capture, and @raw the kernel's, with batches and perhaps copies."""
    report, raw_report = decode(own), decode(raw)
    for what, each in ((own, report), (raw, raw_report)):
        expect_equal(what, kinds(each), [])
        expect_complete(what, each)
    assert raw_report["capture"]["batches"], "the kernel's capture has no batch"
    expect_equal("the totals", totals(raw_report), totals(report))
    expect_equal("the packets", raw_report["capture"]["packets"], report["capture"]["packets"])
    rng = random.Random(1)
    for path in (own, raw):
        frames = [each for each in read(path) if b"-of-test" not in each[1]]
        link = open(path, "rb").read(24)[20:]
        for _ in range(12):
            start, snap = rng.randrange(len(frames) - 1), rng.choice((96, 128, 1500, 9000, 262144))
            part = pcap(frames[start:start + rng.randrange(1, 999)], int.from_bytes(link, "little"), snap)
            expect_equal(f"{path} from {start} at {snap}", kinds(decode(part)), [])


def recovers(path, verb, count, size, *wanted):
    """Despite the faults each operation is reported once, and @wanted are among the problems."""
    report = decode(path)
    found = collections.Counter(kinds(report))
    assert set(wanted) <= set(found), found
    expect_equal("the errors", [each for each in report["problems"] if each["severity"] == "error"], [])
    expect_equal("the operations", [(each["bytes"], each["outcome"]) for each in report["operations"] if each["verb"] == verb],
                 [(int(size), "completed")] * int(count))


def srd(path, count, size, log):
    """On a loaded machine the NICs resend, and then their counters in @log say so."""
    resent = "resent_packets=" in open(log).read()
    excused = {"timeout", "ack_loss", "response_loss", "duplicate"} if resent else set()
    report = decode(path)
    expect_members(path, report["connections"][0], transport="SRD")
    expect_equal("the problems", set(kinds(report)) - {"rnr"} - excused, set())
    reads = [each for each in report["operations"] if each["verb"] == "READ"]
    # libfabric 2 reads only from a peer whose handshake it has, so it copies the first message.
    copied = sum(each["bytes"] for each in report["operations"] if each["verb"] == "SEND") // int(size)
    assert copied <= 1, f"{copied} messages were copied"
    expect_equal("the READs", [(each["bytes"], each["outcome"], each["partial"]) for each in reads],
                 [(int(size), "completed", False)] * (int(count) - copied))


if __name__ == "__main__":
    main(globals())
