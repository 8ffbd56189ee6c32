"""Checks of captures that the shell tests have just made."""
import collections
import random

from kit import *
from references import agree_with_tshark


def work(story):
    return sorted((end["qpn"], end["operations"], end["bytes"])
                  for connection in story["connections"] for end in connection["ends"])


def is_whole(what, story):
    same(what, {(each["outcome"], each["partial"]) for each in story["operations"]}, {("completed", False)})
    has(what, story["capture"], missed_packets=0)


def healthy(own, raw):
    """@own is softnic's capture, and @raw the kernel's, with batches and perhaps copies."""
    story, seen = decode(own), decode(raw)
    for what, each in ((own, story), (raw, seen)):
        same(what, kinds(each), [])
        is_whole(what, each)
    assert seen["capture"]["batches"], "the kernel's capture has no batch"
    same("the work", work(seen), work(story))
    same("the packets", seen["capture"]["packets"], story["capture"]["packets"])
    rng = random.Random(1)
    for path in (own, raw):
        frames = [each for each in read(path) if b"-of-test" not in each[1]]
        link = open(path, "rb").read(24)[20:]
        for _ in range(12):
            start, snap = rng.randrange(len(frames) - 1), rng.choice((96, 128, 1500, 9000, 262144))
            part = pcap(frames[start:start + rng.randrange(1, 999)], int.from_bytes(link, "little"), snap)
            same(f"{path} from {start} at {snap}", kinds(decode(part)), [])


def recovers(path, verb, count, size, *wanted):
    """Despite the faults each operation is told once, and @wanted are among the problems."""
    story = decode(path)
    found = collections.Counter(kinds(story))
    assert set(wanted) <= set(found), found
    same("the errors", [each for each in story["problems"] if each["severity"] == "error"], [])
    same("the operations", [(each["bytes"], each["outcome"]) for each in story["operations"] if each["verb"] == verb],
         [(int(size), "completed")] * int(count))


def srd(path, count, size, log):
    """On a loaded machine the NICs resend, and then their counters in @log say so."""
    resent = "resent_packets=" in open(log).read()
    excused = {"timeout", "ack_loss", "response_loss", "duplicate"} if resent else set()
    story = decode(path)
    has(path, story["connections"][0], transport="SRD")
    same("the problems", set(kinds(story)) - {"rnr"} - excused, set())
    reads = [each for each in story["operations"] if each["verb"] == "READ"]
    # libfabric 2 reads only from a peer whose handshake it has, so it copies the first message.
    copied = sum(each["bytes"] for each in story["operations"] if each["verb"] == "SEND") // int(size)
    assert copied <= 1, f"{copied} messages were copied"
    same("the READs", [(each["bytes"], each["outcome"], each["partial"]) for each in reads],
         [(int(size), "completed", False)] * (int(count) - copied))


if __name__ == "__main__":
    main(globals())
