"""What the decoder's tests share: making captures, and running softnic decode on them."""
import glob
import ipaddress
import json
import os
import struct
import subprocess
import sys
import zlib

CAPTURES = sorted(glob.glob(os.path.join(os.path.dirname(__file__), "../../harness/captures/*.pcap")))
ETHERNET, RAW_IP, COOKED, COOKED_2 = 1, 101, 113, 276
A, B = "198.51.100.2", "198.51.100.3"

(SEND_FIRST, SEND_MIDDLE, SEND_LAST, _, SEND, _, WRITE_FIRST, WRITE_MIDDLE, WRITE_LAST, _, WRITE, _,
 READ, DATA_FIRST, DATA_MIDDLE, DATA_LAST, DATA, ACK, ATOMIC_ACK, _, FETCH_ADD) = range(21)
UC, UD_SEND, CNP = 0x20, 0x64, 0x81
RNR, SEQUENCE_NAK = 0x21, 0x60


def read(path):
    """The (microseconds, frame) pairs of a pcap file."""
    data, at, frames = open(path, "rb").read(), 24, []
    while at < len(data):
        seconds, micros, length, _ = struct.unpack_from("<4I", data, at)
        frames.append((seconds * 10**6 + micros, data[at + 16:at + 16 + length]))
        at += 16 + length
    return frames


def pcap_parts(frames, link=ETHERNET, snap=262144):
    yield struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, snap, link)
    for micros, frame in frames:
        yield struct.pack("<4I", *divmod(micros, 10**6), min(len(frame), snap), len(frame))
        yield frame[:snap]


def pcap(*args, **kwargs):
    return b"".join(pcap_parts(*args, **kwargs))


def ipv4(src, dst, protocol, body, tos=0, ip_id=0, flags=0x4000, options=b""):
    return (struct.pack(">BBHHHBBH", 0x45 + len(options) // 4, tos, 20 + len(options) + len(body),
                        ip_id, flags, 64, protocol, 0) +
            ipaddress.ip_address(src).packed + ipaddress.ip_address(dst).packed + options + body)


def udp(port, body, src_port=4791):
    return struct.pack(">4H", src_port, port, 8 + len(body), 0) + body


def ethernet(body, kind=0x0800):
    return bytes(12) + struct.pack(">H", kind) + body


def seal(ip):
    """Give an IPv4 packet its ICRC."""
    masked, header = bytearray(ip[:-4]), (ip[0] & 15) * 4
    for at in (1, 8, 10, 11, header + 6, header + 7, header + 12):
        masked[at] = 255
    return ip[:-4] + struct.pack("<I", zlib.crc32(b"\xff" * 8 + masked))


def roce(src, dst, qpn, opcode, psn, headers=b"", payload=b"", port=4791, src_port=4791, **ip):
    pad = -len(payload) % 4
    body = (struct.pack(">BBHII", opcode, pad << 4, 0xFFFF, qpn, psn & 0xFFFFFF) + headers +
            payload + bytes(pad + 4))
    return ethernet(seal(ipv4(src, dst, 17, udp(port, body, src_port), **ip)))


def damage(frame):
    return frame[:-5] + bytes([frame[-5] ^ 1]) + frame[-4:]


def reth(length, va=0x1000):
    return struct.pack(">QII", va, 7, length)


def request(opcode, psn, size=None, headers=b"", qpn=0x20, **more):
    """From A to B. A packet that is not the last of its message fills an MTU of 256."""
    if size is None:
        size = {SEND_FIRST: 256, SEND_MIDDLE: 256, WRITE_FIRST: 256, WRITE_MIDDLE: 256, READ: 0,
                FETCH_ADD: 0}.get(opcode & 31, 8)
    return roce(A, B, qpn, opcode, psn, headers, bytes(size), **more)


def response(opcode, psn, syndrome=31, qpn=0x10, **more):
    aeth = b"" if opcode == DATA_MIDDLE else struct.pack(">I", syndrome << 24)
    size = {ACK: 0, DATA_FIRST: 256, DATA_MIDDLE: 256}.get(opcode, 8)
    return roce(B, A, qpn, opcode, psn, aeth, bytes(size), **more)


def cm(src, dst, kind, fields):
    """A CM message, whose @fields are bytes by their offset after the MAD's header."""
    mad = bytearray(struct.pack(">IIQH", 0x01070203, 0, 1, kind).ljust(256, b"\0"))
    for at, value in fields.items():
        mad[24 + at:24 + at + len(value)] = value
    return roce(src, dst, 1, UD_SEND, 0, struct.pack(">II", 0x80010000, 1), bytes(mad))


def timed(steps, step_micros=10):
    """Frames get their times. A number among them is a pause, in milliseconds."""
    micros = 10**15
    for step in steps:
        micros += step_micros if isinstance(step, bytes) else step * 1000
        if isinstance(step, bytes):
            yield micros, step


def run(capture, *options):
    """@capture is a path, or the bytes for standard input."""
    piped = isinstance(capture, bytes)
    return subprocess.run(["softnic", "decode", *options, "-" if piped else capture],
                          input=capture if piped else None, capture_output=True, timeout=120)


def text(capture, *options):
    done = run(capture, *options)
    assert (done.returncode, done.stderr) == (0, b""), done
    return done.stdout.decode()


def decode(capture, *options):
    return json.loads(text(capture, "--json", *options))


def kinds(report):
    return [problem["kind"] for problem in report["problems"]]


def pairs(report):
    return sorted(tuple(end["qpn"] or 0 for end in each["ends"]) for each in report["connections"])


def expect_equal(what, found, wanted):
    if found != wanted:
        sys.exit(f"{what}:\n  found  {str(found)[:1500]}\n  wanted {str(wanted)[:1500]}")


def expect_members(what, item, **members):
    expect_equal(what, {key: item.get(key) for key in members}, members)


def main(tests):
    """Run the function that the first argument names."""
    tests[sys.argv[1]](*sys.argv[2:])
