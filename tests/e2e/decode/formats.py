"""The file formats, link types and tunnels that the decoder reads."""
import gzip
import resource
from typing import Callable, Iterable

from helpers import *
from references import NO_GUESSES, PACKET_FIELDS, events_of, number

Frames = list[tuple[int, bytes]]
ERF, INFINIBAND = 197, 247
RPING = read(next(path for path in CAPTURES if path.endswith("/cm-rping.pcap")))


def story(capture: bytes | str) -> list[dict]:
    return events_of(decode(capture), ("frame", "packet", "answer_packet"))


def each(wrap: Callable[[bytes], bytes], frames: Frames = RPING) -> Frames:
    return [(micros, wrap(frame)) for micros, frame in frames]


def refusal(capture: bytes) -> str:
    done = run(capture)
    expect_equal("the status", (done.returncode, done.stderr.count(b"\n")), (125, 1))
    return done.stderr.decode()


def zstd(data: bytes, window_log: int = 17) -> bytes:
    """A frame of uncompressed blocks, each of 500 bytes."""
    blocks = [data[at:at + 500] for at in range(0, len(data), 500)]
    return b"\x28\xb5\x2f\xfd\0" + bytes([window_log - 10 << 3]) + b"".join(
        (len(block) << 3 | (i == len(blocks) - 1)).to_bytes(3, "little") + block for i, block in enumerate(blocks))


def compressed():
    plain = pcap(RPING)
    wanted, head, tail = decode(plain), plain[:999], plain[999:]
    packed = gzip.compress(plain)
    long_name = packed[:3] + b"\x08" + packed[4:10] + b"n" * 70000 + b"\0" + packed[10:]
    for data in (packed, long_name, packed + bytes(512), gzip.compress(head) + gzip.compress(tail),
                 zstd(plain), zstd(head) + zstd(tail), b"\x50\x2a\x4d\x18" + bytes(4) + zstd(plain)):
        expect_equal(data[:20], decode(data), wanted)
    for cut in range(len(packed) // 2, len(packed) - 12, 53):
        part = zlib.decompressobj(31).decompress(packed[:cut])
        report = decode(packed[:cut])
        expect_equal(f"gzip cut at {cut}", events_of(report), events_of(decode(part)))
        expect_members(cut, report["capture"], complete=False)
    expect_equal("zstd, cut", decode(zstd(plain)[:6 + 4 * 503 + 100]), decode(plain[:2097]))
    assert "gzip checksum is wrong" in refusal(packed[:-8] + bytes(8))
    assert "past frame 17: its zstd data is damaged" in refusal(zstd(plain) + b"not zstd")
    assert "window is over 32 MiB" in refusal(zstd(plain, 31))
    assert "compressed with gzip, but holds no" in refusal(gzip.compress(b"These are not packets.\n" * 3))


def block(kind: int, body: bytes, order: str = "<") -> bytes:
    body += bytes(-len(body) % 4)
    return struct.pack(order + "II", kind, len(body) + 12) + body + struct.pack(order + "I", len(body) + 12)


def section(frames: Frames, order: str) -> bytes:
    """The frames take turns on three interfaces that have nothing in common."""
    def interface(link: int, snap: int, options: bytes = b"") -> bytes:
        return block(1, struct.pack(order + "HHI", link, 0, snap) + options, order)

    parts = [block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1), order),
             interface(ETHERNET, 0), interface(RAW_IP, 9000, struct.pack(order + "HHB3x", 9, 1, 9)),
             interface(COOKED, 400, struct.pack(order + "HHq", 14, 8, 100)), block(0xBAD, b"unknown", order)]
    for i, (micros, frame) in enumerate(frames):
        ticks, data = [(micros, frame), (micros * 1000, frame[14:]), (micros - 10**8, bytes(14) + frame[12:])][i % 3]
        parts.append(block(6, struct.pack(order + "5I", i % 3, *divmod(ticks, 2**32), len(data), len(data)) + data, order))
    return b"".join(parts)


def mixed_pcapng() -> bytes:
    return section(RPING[:8], "<") + section(RPING[8:], ">")


def erf_record(micros: int, kind: int, frame: bytes, extensions: int = 0) -> bytes:
    more = b"".join(bytes([0x83 if left else 3]) + bytes(7) for left in reversed(range(extensions)))
    body = more + bytes(2 * (kind == 2)) + frame
    body += bytes(-len(body) % 8)
    return (struct.pack("<Q", (micros << 32) // 10**6) +
            struct.pack(">BBHHH", kind | 0x80 * bool(extensions), 4, 16 + len(body), 0, len(frame)) + body)


def erf(frames: Frames, kind: int, extensions: int = 0) -> Frames:
    """The pcap file's own times are all 0."""
    return [(0, erf_record(micros, kind, frame, extensions)) for micros, frame in frames]


def containers():
    wanted, mixed = story(pcap(RPING)), mixed_pcapng()
    for name, capture in {"pcapng": mixed, "gzip of pcapng": gzip.compress(mixed),
                          "a huge block": mixed + block(0xBAD, bytes(3 << 20)), "ERF": pcap(erf(RPING, 2), ERF),
                          "ERF of IPv4": pcap(erf(each(lambda f: f[14:]), 22, 2), ERF),
                          "an ERF file": b"".join(record for _, record in erf(RPING, 2, 1))}.items():
        expect_equal(name, story(capture), wanted)
    expect_members("cut", decode(mixed[:-9])["capture"], complete=False, frames=len(RPING) - 1)
    for capture, phrase in [
            (mixed + block(6, struct.pack(">5I", 3, 0, 0, 0, 0), ">"), "names an interface"),
            (mixed + block(6, struct.pack(">5I", 0, 0, 0, 9, 9), ">"), "longer than its pcapng block"),
            (mixed[:-1] + b"\1", "two lengths"), (b"\xfd7zXZ\0", "use xz -dc"), (b"snoop\0\0\0", "a snoop capture"),
            (pcap(erf(RPING, 3), ERF), "ERF records of other types"),
            (mixed[:28] + block(1, struct.pack("<HHI", 105, 0, 0)) + block(3, bytes(8)), "link type 105 (IEEE802_11)"),
            (pcap(timed([ethernet(bytes(28), 0x0806)] + [ethernet(ipv4(A, B, 6, bytes(20)))] * 2)), "holds TCP and ARP.")]:
        assert phrase in refusal(capture), (phrase, refusal(capture))


def overwriting():
    """With several files, forgetting the page's name makes the first capture the value of --html."""
    plain = pcap(RPING)
    for data in (gzip.compress(plain), zstd(plain), b"\x50\x2a\x4d\x18" + bytes(4) + zstd(plain), mixed_pcapng(),
                 b"".join(record for _, record in erf(RPING, 2)), b"BZh9" + plain):
        open("first", "wb").write(data)
        done = run(plain, "--html", "first")
        assert done.returncode == 125 and b"would overwrite first" in done.stderr, (data[:20], done)
        expect_equal("the capture", open("first", "rb").read(), data)
    for _ in range(2):
        text(plain, "--html", "page.html")


def outer(protocol: int, body: bytes) -> bytes:
    return ethernet(ipv4("192.0.2.1", "192.0.2.2", protocol, body))


def outer_6(protocol: int, body: bytes) -> bytes:
    return ethernet(struct.pack(">IHBB", 6 << 28, len(body), protocol, 64) + bytes(range(32, 64)) + body, 0x86DD)


def tag(header: str) -> Callable[[bytes], bytes]:
    return lambda frame: frame[:12] + bytes.fromhex(header) + frame[12:]


def in_udp(port: int, header: str, skip: int = 0) -> Callable[[bytes], bytes]:
    return lambda frame: outer(17, udp(port, bytes.fromhex(header) + frame[skip:], 50000))


def in_ip(protocol: int, header: str, skip: int = 0, wrap: Callable = outer) -> Callable[[bytes], bytes]:
    return lambda frame: wrap(protocol, bytes.fromhex(header) + frame[skip:])


def in_ethernet(kind: int, header: str, skip: int = 0) -> Callable[[bytes], bytes]:
    return lambda frame: ethernet(bytes.fromhex(header) + frame[skip:], kind)


TUNNELS = {
    "Geneve": in_udp(6081, "02006558 00000500 01028001 00000000"),
    "Geneve of IP": in_udp(6081, "00000800 00000500", 14),
    "VXLAN with a group policy": in_udp(4789, "88000007 00000500"),
    "VXLAN on Linux's port": in_udp(8472, "08000000 00000500"),
    "VXLAN-GPE": in_udp(4790, "0c000001 00000500", 14),
    "NSH": in_udp(4790, "0c000004 00000500 0fc20203 000001ff"),
    "NVGRE": in_ip(47, "20006558 00000501"),
    "GRE in UDP": in_udp(4754, "00000800", 14),
    "MPLS": in_ethernet(0x8847, "00064040 00065140", 14),
    "MPLS in UDP": in_udp(6635, "00064140", 14),
    "MPLS in GRE": in_ip(47, "00008847 00064140", 14),
    "MPLS in IP": in_ip(137, "00064140", 14),
    "a pseudowire": in_ethernet(0x8847, "000c8140 00000000"),
    "a pseudowire with no control word": in_ethernet(0x8847, "00064140"),
    "IP in IP": in_ip(4, "", 14),
    "EtherIP": in_ip(97, "3000"),
    "AH": in_ip(51, "04040000" + "00" * 20, 14),
    "IPv6 options": in_ip(0, "3c000104 00000000 04000104 00000000", 14, outer_6),
    "SRv6": in_ip(43, "8f020400 00000000" + "20" * 16, 0, outer_6),
    "Arista, 64 bits": tag("d28b 0001 0010 00000001 00000002"),
    "Arista, 48 bits": tag("d28b 0001 0120 0001 00000002"),
    "ttag": tag("8905 000000000001"),
    "Cisco MetaData": tag("8909 0101 0001 0005"),
    "VN-Tag": tag("8926 80010002"),
    "802.1BR": tag("893f 00000001 0000"),
    "802.1CB": tag("f1c1 0000 0001"),
    "802.1ah": in_ethernet(0x88E7, "00000005"),
    "TRILL": in_ethernet(0x22F3, "0010 0001 0002"),
}


def tunnels():
    wanted = story(pcap(RPING))
    for name, wrap in TUNNELS.items():
        expect_equal(name, story(pcap(each(wrap))), wanted)


def tshark_fields(capture: bytes, fields: Iterable[str], *options: str) -> list[list[str]]:
    lines = subprocess.check_output(["tshark", "-n", "-r-", "-Tfields", "-Eoccurrence=l", *NO_GUESSES, *options,
                                     *(f"-e{field}" for field in fields)], input=capture)
    return [line.split("\t") for line in lines.decode().splitlines()]


def tunnels_agree_with_tshark():
    capture = pcap(timed(wrap(request(SEND, psn)) for psn, wrap in enumerate(TUNNELS.values())))
    ours = [[packet["src"], str(packet["psn"])] for packet in decode(capture, "--packets")["packets"]]
    theirs = tshark_fields(capture, ["ip.src", "infiniband.bth.psn"], "-dethertype==0x8905,ttag",
                           "-dudp.port==8472,vxlan", "-dmpls.label==200,pwethcw")
    expect_equal("the tunnels", [name for name, a, b in zip(TUNNELS, ours, theirs, strict=True) if a != b], [])


def gid(address: bytes) -> bytes:
    return b"\xfe\x80" + bytes(10) + address


def with_icrc(masked_headers: bytes, packet: bytes) -> bytes:
    return packet[:-4] + struct.pack("<I", zlib.crc32(masked_headers + packet[:4] + b"\xff" + packet[5:-4]))


def global_packet(frame: bytes) -> bytes:
    """The packet of a RoCEv2 frame, behind a GRH."""
    length, gids = struct.pack(">HB", len(frame) - 42, 0x1B), gid(frame[26:30]) + gid(frame[30:34])
    return (b"\x66\xb1\x23\x45" + length + b"\x07" + gids +
            with_icrc(b"\xff" * 8 + b"\x6f\xff\xff\xff" + length + b"\xff" + gids, frame[42:]))


def roce_v1(frame: bytes) -> bytes:
    return ethernet(global_packet(frame), 0x8915)


def infiniband(frame: bytes, has_grh: bool = False) -> bytes:
    """The LIDs are the last bytes of the IP addresses."""
    lrh = struct.pack(">BBHHH", 0x10, 0x32 + has_grh, frame[33], (len(frame) - 34) // 4 + 10 * has_grh, frame[29])
    packet = lrh + (global_packet(frame) if has_grh else with_icrc(b"\xf0" + lrh[1:], frame[42:]))
    crc = 0xFFFF
    for byte in packet:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0xD008 * (crc & 1)
    return packet + struct.pack("<H", crc ^ 0xFFFF)


def subn_get(psn: int) -> bytes:
    mad = struct.pack(">4BIQH", 1, 0x81, 1, 1, 0, psn, 0x20).ljust(256, b"\0")
    return roce(A, B, 0, UD_SEND, psn, bytes(8), mad)


def native():
    wanted = decode(pcap(RPING))
    for network, address, capture in [
            ("RoCEv1", "fe80::c633:6402", pcap(each(roce_v1))),
            ("InfiniBand", "LID 2", pcap(each(infiniband), INFINIBAND)),
            ("InfiniBand", "LID 2", pcap(erf(each(infiniband), 21), ERF)),
            ("InfiniBand", "fe80::c633:6402", pcap(each(lambda f: infiniband(f, True)), INFINIBAND))]:
        report, output = decode(capture), text(capture)
        for part in ("cm", "operations", "problems"):
            expect_equal(network, report[part], wanted[part])
        expect_members(network, report["capture"], network=network, notes=[])
        expect_members(network, report["connections"][0]["ends"][0], address=address)
        assert f"17 {network} packets" in output and address in output and "RoCEv2" not in output, output

    def decode_frames(*frames: bytes) -> dict:
        return decode(pcap(timed(frames), INFINIBAND), "--packets")

    report = decode_frames(*(infiniband(subn_get(psn)) for psn in (1, 900)))
    expect_members("MADs", report, connections=[], problems=[])
    assert "SubnGet, attribute 0x0020" in report["packets"][0]["text"], report
    good = infiniband(request(SEND, 1))
    report = decode_frames(good, infiniband(request(SEND, 2))[:-2] + bytes(2), damage(infiniband(request(SEND, 3))[:-2]))
    expect_equal("the CRCs", [(each["icrc_ok"], each.get("vcrc_ok")) for each in report["packets"]],
                 [(True, True), (True, False), (False, None)])
    lost = decode_frames(*map(infiniband, (request(SEND, 1), request(SEND, 3), response(ACK, 2, SEQUENCE_NAK),
                                           request(SEND, 2), request(SEND, 3), response(ACK, 3))))
    expect_equal("a loss", [(each["kind"], "perfquery" in each["cause"]) for each in lost["problems"]], [("loss", True)])
    multicast = bytearray(roce(A, B, 0xFFFFFF, UD_SEND, 1, bytes(8), bytes(32)))
    multicast[50] = 0x20
    expect_members("reserved bits", decode_frames(infiniband(bytes(multicast), True))["packets"][0], payload_bytes=32)


NATIVE_FIELDS = {
    "lrh.vl": "vl", "lrh.lver": "link_version", "lrh.sl": "sl", "lrh.lnh": "lnh", "lrh.dlid": "dlid",
    "lrh.pktlen": "packet_words", "lrh.slid": "slid", "grh.tclass": "traffic_class", "grh.flowlabel": "flow_label",
    "grh.paylen": "grh_payload_bytes", "grh.hoplmt": "hop_limit", "variant.crc": "vcrc", **PACKET_FIELDS}


def native_agrees_with_tshark(*paths):
    """@paths are further captures to compare."""
    frames = each(infiniband, RPING[:9]) + each(lambda f: infiniband(f, True), RPING[9:])
    fields = ["frame.time_relative", *(f"infiniband.{name}" for name in ("grh.sgid", "grh.dgid", *NATIVE_FIELDS))]
    for capture in [pcap(erf(frames, 21, 1), ERF), pcap(each(roce_v1)), *(open(path, "rb").read() for path in paths)]:
        packets = decode(capture, "--packets")["packets"]
        for packet, (time, src, dst, *values) in zip(packets, tshark_fields(capture, fields), strict=True):
            theirs = {key: number(value) for key, value in zip(NATIVE_FIELDS.values(), values) if value}
            expect_equal(packet["frame"], {key: number(packet[key]) for key in NATIVE_FIELDS.values() if key in packet}, theirs)
            expect_members(packet["frame"], packet, time_ns=int(time.replace(".", "")), icrc_ok=True,
                           src=src or f"LID {theirs['slid']}", dst=dst or f"LID {theirs['dlid']}")
        print(len(packets), "packets agree")


def ack(psn: int, msn: int, ip_id: int = 0) -> bytes:
    return roce(B, A, 0x10, ACK, psn, struct.pack(">I", 31 << 24 | msn), ip_id=ip_id)


def job(first_id: int = 1000, first_psn: int = 0, va: int = 0x1000) -> list[bytes]:
    """Ten WRITEs, each with its ACK."""
    return [frame for i in range(10) for frame in (
        request(WRITE, first_psn + i, headers=reth(8, va), ip_id=first_id + i), ack(first_psn + i, i + 1, first_id + i))]


def vlan(number: int) -> Callable[[bytes], bytes]:
    return tag(f"8100 {number:04x}")


def vni(number: int) -> Callable[[bytes], bytes]:
    return in_udp(4789, f"08000000 {number:06x}00")


def routed(frame: bytes) -> bytes:
    return vlan(20)(frame[:6] + b"\2" * 6 + frame[12:22] + b"\x3f" + frame[23:])


def expect_healthy(name: str, steps: Iterable[bytes | int], tenants: list[str | None], operations: int) -> None:
    report = decode(pcap(timed(steps)))
    expect_equal(name, ([each["tenant"] for each in report["connections"]], kinds(report)), (tenants, []))
    expect_equal(name, [each["outcome"] for each in report["operations"]], ["completed"] * operations)


def tenants():
    def mix(*streams: Iterable[bytes]) -> list[bytes]:
        return [frame for frames in zip(*streams) for frame in frames]

    def by_direction(out: Callable, back: Callable, frames: list[bytes]) -> list[bytes]:
        return [(back if i % 2 else out)(frame) for i, frame in enumerate(frames)]

    first, rping = job(), [frame for _, frame in RPING]
    for name, other in {"other IP IDs": job(30000), "near IP IDs": job(1100), "other PSNs": job(1000, 20000),
                        "other addresses in memory": job(va=0x2000)}.items():
        expect_healthy(name, mix(map(vni(1), first), map(vni(2), other)), ["VNI 1", "VNI 2"], 20)
        expect_healthy(name, mix(map(vlan(1), first), map(vlan(2), other)), ["VLAN 1", "VLAN 2"], 20)
    expect_healthy("the same bytes", mix(*(map(vni(i), first) for i in (1, 2, 3))), ["VNI 1", "VNI 2", "VNI 3"], 30)
    expect_healthy("with the CM", mix(map(vni(1), rping), map(vni(2), rping)), ["VNI 1", "VNI 2"], 12)
    expect_healthy("an ACK comes first", [vni(1)(first[0]), vni(2)(ack(0xFFFFFF, 0))] +
                   mix(map(vni(2), job(30000)), map(vni(1), first[1:])) + [vni(2)(job(30000)[-1])], ["VNI 1", "VNI 2"], 20)
    assert "QP 0x20, VNI 2, " in text(pcap(timed(mix(map(vni(1), first), map(vni(2), job(30000))))))
    for name, second in {"tagged": vlan(5), "routed": routed, "tunnelled": vni(5)}.items():
        twice = mix(first, map(second, first))
        expect_healthy(name, twice, [None], 10)
        expect_healthy(f"{name}, and missed at one point", twice[1:8] + twice[9:], [None], 10)
    expect_healthy("a VLAN for each direction", by_direction(vlan(1), vlan(2), first), [None], 10)
    expect_healthy("a VNI for each direction", by_direction(vni(1), vni(2), first), ["VNI 1"], 10)


def reruns():
    expect_healthy("three runs", job() + [60000] + job(2000) + [500] + job(3000), [None] * 3, 30)
    constant = [frame[:14] + seal(frame[14:18] + bytes(2) + frame[20:]) for frame in job()]
    expect_healthy("a constant IP ID", constant + [500] + constant + [60000] + constant, [None] * 3, 30)
    expect_healthy("one other request", job()[:2] + [60000] + job(2000, va=0x2000)[:2], [None] * 2, 2)
    # The responder has the requests already, so it answers with its latest MSN.
    resent = [frame if i % 2 == 0 else ack(9, 10, 2000 + i) for i, frame in enumerate(job(2000))]
    for name, steps in {"all ACKs lost": job() + [69000] + resent, "all requests lost": job()[::2] + [69000] + job(2000)}.items():
        report = decode(pcap(timed(steps)))
        expect_equal(name, [each["ends"][0]["resent_packets"] for each in report["connections"]], [10])


def endless():
    """4 GiB of a block that is not known, and 30 million empty frames, expand in little memory."""
    mib = 1 << 20
    run_of_zeros = (128 << 13 | 2).to_bytes(3, "little") + b"\0"
    zeros = b"\x28\xb5\x2f\xfd\0" + bytes([15 << 3]) + run_of_zeros * 32760 + b"\1\0\0"
    for capture, complete in [(zstd(mixed_pcapng() + struct.pack(">II", 0xBAD, 0xFFFFFFFC)) + zeros, False),
                              (gzip.compress(pcap(RPING)) + gzip.compress(bytes(16 * mib)) * 30, True)]:
        expect_members("the capture", decode(capture)["capture"], packets=len(RPING), complete=complete)
    peak_kib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(peak_kib, "KiB")
    assert peak_kib < 100 * 1024


def write_seeds(folder):
    """A small capture of each format, for the fuzzer."""
    few = RPING[:5]
    seeds = [mixed_pcapng(), gzip.compress(pcap(few)), zstd(pcap(few)), pcap(erf(few, 2, 2), ERF), pcap(each(roce_v1, few)),
             b"".join(record for _, record in erf(each(infiniband, few), 21)),
             pcap(timed([infiniband(subn_get(1)), infiniband(request(SEND, 1), True)]), INFINIBAND),
             pcap(timed([ethernet(b"\1\1\0\x08" + b"\xff" * 42, 0x8808), request(SEND, 1)]))]
    seeds += [pcap(timed(job()[:4] + [500] + job(2000)[:4])),
              pcap(timed(wrap(frame) for frame in job()[:3] for wrap in (vni(1), vni(2), vlan(1), routed)))]
    seeds += [pcap(timed([wrap(request(SEND, 1)), wrap(response(ACK, 1))])) for wrap in TUNNELS.values()]
    for i, seed in enumerate(seeds):
        open(os.path.join(folder, f"seed-{i}"), "wb").write(seed)


if __name__ == "__main__":
    main(globals())
