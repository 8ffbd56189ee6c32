"""Mutated captures must give a report or an error message, and never a crash.

usage: fuzz.py FIRST-SEED COUNT [CAPTURE]...     the captures add to the built-in ones
"""
import random

from helpers import *
from scenarios import SCENARIOS

MODES = [["--packets"], [], ["--json", "--packets"], ["--html", "-"]]


def chunk(opcode, seq, fragment, headers=b"", size=8):
    ends = (B, A, 0x10, 0x20) if opcode >= 0xD0 else (A, B, 0x20, 0x10)
    return roce(*ends[:3], opcode, seq >> 5,
                struct.pack(">IIQBBHI", 1, ends[3], seq, fragment, 2, 8, 16) + headers, bytes(size))


SRD = [chunk(0xC4, 32, 1), chunk(0xC4, 32, 0), chunk(0xD1, 32, 0, b"\x0a\0\0\0", 0),
       chunk(0xCA, 33, 0, reth(16)), chunk(0xCA, 33, 1, reth(16)), chunk(0xD1, 33, 0, bytes(4), 0),
       chunk(0xCC, 34, 0, reth(16), 0), chunk(0xD0, 34, 1), chunk(0xD0, 34, 0), chunk(0xE4, 35, 0)]


def mutate_frame(rng, frame):
    """Mostly in RoCE's headers, and mostly with a right ICRC, so that the decoder believes it."""
    frame = bytearray(frame)
    for _ in range(rng.randint(1, 3)):
        at = rng.choice((42, 49, 53, 54, rng.randrange(42, 120), rng.randrange(120))) % len(frame)
        frame[at] = rng.choice((0, 255, rng.randrange(24), rng.randrange(256), frame[at] ^ 1))
    if len(frame) > 58 and frame[14] == 0x45 and rng.random() < 0.9:
        frame[14:] = seal(bytes(frame[14:]))
    return bytes(frame)


def mutant(rng, corpus):
    frames = []
    for source in rng.sample(corpus, rng.randint(1, 6)):
        start = rng.randrange(max(len(source) - 60, 1))
        frames += source[start:start + 60]
    for _ in range(rng.randint(1, 30)):
        i, j, choice = rng.randrange(len(frames)), rng.randrange(len(frames)), rng.random()
        if choice < 0.6:
            frames[i] = (frames[i][0], mutate_frame(rng, frames[i][1]))
        elif choice < 0.9:
            frames.insert(j, frames[i])
        elif len(frames) > 1:
            del frames[i]
    capture = bytearray(pcap(frames, snap=rng.choice((262144, 262144, rng.randrange(40, 400)))))
    for _ in range(rng.choice((0, 0, 0, 5))):
        capture[rng.randrange(len(capture))] = rng.randrange(256)
    return bytes(capture)


def fuzz(first, count, *more):
    corpus = [read(path) for path in CAPTURES + list(more)]
    corpus += [list(timed(steps)) for steps in [scenario[1] for scenario in SCENARIOS] + [SRD] * 5]
    decoded = 0
    for seed in range(int(first), int(first) + int(count)):
        mode = MODES[seed % len(MODES)]
        done = run(mutant(random.Random(seed), corpus), *mode)
        refused = done.returncode == 125 and done.stderr.count(b"\n") == 1
        assert refused or (done.returncode, done.stderr) == (0, b""), (seed, done.stderr.decode())
        if not refused and "--json" in mode:
            report = json.loads(done.stdout)
            packets = {packet["packet"] for packet in report["packets"]}
            expect_equal(f"seed {seed}", len(packets), report["capture"]["packets"])
            for item in report["problems"] + report["operations"] + report["cm"]:
                assert {item["packet"], item.get("answer_packet") or item["packet"]} <= packets, (seed, item)
        decoded += not refused
    assert decoded > int(count) // 2, f"only {decoded} mutants gave a report"


if __name__ == "__main__":
    fuzz(*sys.argv[1:])
