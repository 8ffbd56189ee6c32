"""Soft-RoCE's captures: their README is the answer key, and tshark checks each field too."""
import os
import struct
import subprocess

from helpers import *

IMM = 0xDEADBEEF
DONE = "completed"
RPING = [("SEND", 1, 16, DONE), ("READ", 1, 64, DONE), ("SEND", 1, 16, DONE), ("SEND", 1, 16, DONE),
         ("WRITE", 1, 64, DONE), ("SEND", 1, 16, DONE)]
HANDSHAKE = ["REQ", "REP", "RTU", "DREQ", "DREP"]

# An operation is its verb, packets, bytes and outcome, and perhaps more members.
KEY = {
    "rc-send": dict(qps=(0x11, 0x12), operations=[
        ("SEND", 4, 3501, DONE, dict(psn=0x100, latency_ns=9828000, answer_packet=5)),
        ("SEND_WITH_IMM", 1, 13, DONE, dict(imm=IMM)), ("SEND", 1, 0, DONE)]),
    "rc-write-imm": dict(qps=(0x12, 0x13), operations=[
        ("WRITE_WITH_IMM", 3, 2501, DONE, dict(imm=IMM, rkey=0x287)),
        ("WRITE_WITH_IMM", 1, 16, DONE), ("WRITE", 1, 16, DONE)],
        phrase="WRITE_WITH_IMM, 3 packets, 2,501 bytes at 0x55bc27924000, R_Key 0x287, "
             "immediate 0xdeadbeef, acknowledged after 907 µs"),
    "rc-read": dict(qps=(0x13, 0x14), operations=[
        ("READ", 4, 3501, DONE, dict(psn=0xFFFFFE)), ("READ", 1, 16, DONE), ("READ", 1, 0, DONE)]),
    "rc-atomics": dict(qps=(0x14, 0x15), operations=[
        ("FETCH_ADD", 1, 8, DONE, dict(swap_add=f"{5:#018x}", original="0x0706050403020100")),
        ("COMPARE_SWAP", 1, 8, DONE, dict(compare="0x0706050403020105", original="0x0706050403020105")),
        ("COMPARE_SWAP", 1, 8, DONE, dict(original="0x1122334455667788"))], phrase="so not swapped"),
    "uc-send-write": dict(transport="UC", qps=(0, 0x17), operations=[
        ("SEND", 3, 2501, "sent"), ("WRITE_WITH_IMM", 2, 1500, "sent")]),
    "ud-send": dict(transport="UD", qps=(0x15, 0x16), operations=[
        ("SEND", 1, 101, "sent", dict(qkey=0x11111111)), ("SEND_WITH_IMM", 1, 16, "sent")]),
    "rc-rnr-retry": dict(qps=(0x17, 0x18), operations=[("SEND", 1, 64, DONE)],
        problem=dict(kind="rnr", times=4, severity="warning"), phrase="81.9 ms (min_rnr_timer 26)"),
    "rc-rnr-exceeded": dict(qps=(0x18, 0x19), operations=[("SEND", 1, 64, "unanswered")],
        problem=dict(kind="rnr_stuck", times=3, resent_packets=2), phrase="fits rnr_retry 2"),
    "rc-retry-exceeded": dict(qps=(0, 0x1A), operations=[("SEND", 1, 64, "unanswered")],
        problem=dict(kind="no_answer", resent_packets=3, severity="error"),
        phrase="fits timeout 14; never answered, which fits retry_cnt 3"),
    "rc-loss-nak": dict(qps=(0x1A, 0x1B), operations=[("SEND", 5, 5000, DONE, dict(resent_packets=3))],
        problem=dict(kind="loss", psn=0x7702, frame=6), phrase="lost after the capture point"),
    "rc-read-loss": dict(qps=(0x1B, 0x1C), operations=[("READ", 5, 5000, DONE, dict(answer_packet=9))],
        problem=dict(kind="response_loss", psn=0x7802),
        phrase="lost before the capture point; asked for again after 1.09 s, which fits timeout 18"),
    "rc-nak-access": dict(qps=(0x1C, 0x1D), operations=[("WRITE", 1, 64, "refused")],
        problem=dict(kind="nak_access"), phrase="The R_Key is wrong"),
    "rc-nak-length": dict(qps=(0x1D, 0x1E), operations=[("SEND", 1, 64, "refused")],
        problem=dict(kind="nak_operational"), phrase="longer than the receive buffer"),
    "cm-rping": dict(qps=(0x1F, 0x20), cm=HANDSHAKE, operations=RPING, phrase="to port 7174"),
    "cm-reject": dict(qps=(0x20, 0), cm=["REQ", "REJ"], operations=[], problem=dict(kind="rejected"),
        phrase="reason 8, invalid service ID Likely cause: Nothing listens"),
    "cm-sidr": dict(transport="UD", qps=(0x21, 0x21), cm=["SIDR_REQ", "SIDR_REP"],
        operations=[("SEND_WITH_IMM", 1, 100, "sent", {"from": side}) for side in (0, 1)]),
    "ipv6-rc": dict(qps=(0x1E, 0x1F), operations=[
        ("SEND", 2, 1501, DONE), ("WRITE", 1, 16, DONE), ("READ", 1, 16, DONE)]),
    "ipv6-cm-rping": dict(qps=(0x22, 0x22), cm=HANDSHAKE, operations=RPING),
}


def name_of(path):
    return os.path.basename(path).removesuffix(".pcap")


def answer_key():
    expect_equal("the files", sorted(map(name_of, CAPTURES)), sorted(KEY))
    for path in CAPTURES:
        name, report = name_of(path), decode(path)
        key = KEY[name]
        expect_equal(name, pairs(report), [key["qps"]])
        expect_members(name, report["connections"][0], transport=key.get("transport", "RC"))
        expect_equal(name, [end["address"] for end in report["connections"][0]["ends"]],
                     ["2001:db8::2", "2001:db8::3"] if "ipv6" in name else [A, B])
        expect_members(name, report["capture"], complete=True)
        expect_equal(name, [note.split(":")[0] for note in report["capture"]["notes"]],
                     ["1 RC connection with packets in one direction only"] * (name == "rc-retry-exceeded"))
        expect_equal(name, [message["message"] for message in report["cm"]], key.get("cm", []))
        expect_equal(name, len(report["operations"]), len(key["operations"]))
        for found, (verb, packets, size, outcome, *more) in zip(report["operations"], key["operations"]):
            expect_members(name, found, verb=verb, packets=packets, bytes=size, outcome=outcome, partial=False,
                           **dict(*more))
        expect_equal(name, len(report["problems"]), int("problem" in key))
        if "problem" in key:
            expect_members(name, report["problems"][0], **key["problem"])
        output = " ".join(text(path).split())
        for phrase in [key.get("phrase", "")] + [each["text"] for each in report["operations"] + report["cm"]]:
            assert phrase in output, (name, phrase, output)


def number(value):
    """Older releases of tshark print a flag as 0 or 1, and newer ones as False or True."""
    value = {"False": 0, "True": 1}.get(value, value)
    return int(value, 0) if isinstance(value, str) else int(value)


PACKET_FIELDS = {
    "bth.opcode": "opcode", "bth.se": "solicited", "bth.m": "migrated", "bth.padcnt": "pad_bytes",
    "bth.p_key": "pkey", "bth.destqp": "dest_qpn", "bth.a": "ack_request", "bth.psn": "psn",
    "deth.q_key": "qkey", "deth.srcqp": "src_qpn", "reth.va": "va", "reth.r_key": "rkey",
    "reth.dmalen": "dma_bytes", "atomiceth.swapdt": "swap_add", "atomiceth.cmpdt": "compare",
    "aeth.syndrome": "syndrome", "aeth.msn": "msn", "atomicacketh.origremdt": "original",
    "immdt": "imm", "ieth": "invalidate_rkey", "invariant.crc": "icrc",
}
OUTER_FIELDS = {"frame.number": "frame", "udp.srcport": "src_port"}
CM_FIELDS = {
    "REQ": {"req": "local_id", "req.localqpn": "qpn", "req.startpsn": "starting_psn",
            "req.localqkey": "qkey", "req.responderres": "responder_resources",
            "req.initdepth": "initiator_depth", "req.retrcount": "retry_count",
            "req.rnrretrcount": "rnr_retry_count", "req.pppmtu": "mtu_code", "req.srq": "srq",
            "req.prim_localacktout": "ack_timeout", "req.prim_tfcclass": "traffic_class"},
    "REP": {"rep": "local_id", "rep.remotecommid": "remote_id", "rep.localqpn": "qpn",
            "rep.startpsn": "starting_psn", "rep.respres": "responder_resources",
            "rep.initdepth": "initiator_depth", "rep.rnrretrcount": "rnr_retry_count",
            "rep.tgtackdelay": "ack_timeout", "rep.srq": "srq"},
    "RTU": {"rtu.localcommid": "local_id", "rtu.remotecommid": "remote_id"},
    "REJ": {"rej.localcommid": "local_id", "rej.remotecommid": "remote_id", "rej.reason": "reason"},
    "DREQ": {"dreq.localcommid": "local_id", "dreq.remotecommid": "remote_id", "req.remoteqpneecn": "qpn"},
    "DREP": {"drsp.localcommid": "local_id", "drsp.remotecommid": "remote_id"},
}
# A wrong guess at the payload's protocol keeps tshark from reaching the ICRC.
NO_GUESSES = [f"--disable-heuristic={name}" for name in ("eth_over_ib", "mellanox_eoib")] + [
    f"--disable-protocol={name}"
    for name in "rpcordma smb_direct smc nvme-rdma lnet iser infiniband_sdp fcoib".split()]


def agree_with_tshark(path):
    """Each side must have the same fields, with the same values."""
    ours = {f"infiniband.{name}": key for name, key in PACKET_FIELDS.items()} | OUTER_FIELDS
    fields = list(ours) + sorted({f"infiniband.cm.{name}" for each in CM_FIELDS.values() for name in each})
    fields += ["frame.time_relative", "ip.src", "ipv6.src", "ip.dst", "ipv6.dst", "ip.ttl", "ipv6.hlim",
               "udp.length", "infiniband.mad.transactionid", "infiniband.cm.req.serviceid.dport"]
    lines = subprocess.check_output(["tshark", "-n", "-r", path, "-Tfields", "-Eoccurrence=l", *NO_GUESSES,
                                     *(f"-e{field}" for field in fields)], text=True).splitlines()
    report = decode(path, "--packets")
    messages = {message["packet"]: message for message in report["cm"]}
    expect_equal("the packets", len(report["packets"]), len(lines))
    for packet, line in zip(report["packets"], lines):
        theirs, what = dict(zip(fields, line.split("\t"))), f"frame {packet['frame']}"
        for field in ("infiniband.immdt", "infiniband.ieth"):
            theirs[field] = theirs[field] and "0x" + theirs[field].replace(":", "")
        expect_equal(what, {key: number(packet[key]) for key in ours.values() if key in packet},
                     {key: number(theirs[field]) for field, key in ours.items() if theirs[field]})
        expect_members(what, packet, src=theirs["ip.src"] or theirs["ipv6.src"], icrc_ok=True,
                       dst=theirs["ip.dst"] or theirs["ipv6.dst"], ttl=int(theirs["ip.ttl"] or theirs["ipv6.hlim"]),
                       time_ns=int(theirs["frame.time_relative"].replace(".", "")))
        headers = dict(qkey=8, dma_bytes=16, swap_add=28, syndrome=4, original=8, imm=4, invalidate_rkey=4)
        expect_equal(what, 24 + sum(size for key, size in headers.items() if key in packet) +
                     packet["payload_bytes"] + packet["pad_bytes"], int(theirs["udp.length"]))
        message = messages.get(packet["packet"], {})
        expect_equal(what, number(message.get("transaction_id", -1)), number(theirs["infiniband.mad.transactionid"] or -1))
        for name, key in CM_FIELDS.get(message.get("message"), {}).items():
            expect_equal(f"{what}, {name}", message[key], number(theirs[f"infiniband.cm.{name}"]))
        if message.get("message") == "REQ":
            expect_equal(what, number(message["service_id"]) & 0xFFFF, number(theirs["infiniband.cm.req.serviceid.dport"]))
    print(len(lines), "packets agree")


def all_frames():
    """Every reference capture, ten seconds after the one before."""
    return [(micros - frames[0][0] + 10**15 + i * 10**7, frame)
            for i, frames in enumerate(map(read, CAPTURES)) for micros, frame in frames]


def tshark():
    open("all.pcap", "wb").write(pcap(all_frames()))
    agree_with_tshark("all.pcap")


def events_of(report, without=("frame",)):
    return [{key: value for key, value in item.items() if key not in without}
            for part in ("connections", "problems", "cm", "operations") for item in report[part]]


def editcap():
    def convert(path, *options):
        subprocess.run(["editcap", *options, path, "converted"], check=True)
        return "converted"

    def after_name(output):
        return output.split(": ", 1)[1]

    for path in CAPTURES:
        expect_equal(path, after_name(text(convert(path, "-F", "pcapng"), "--packets")),
                     after_name(text(path, "--packets")))
    open("all.pcap", "wb").write(pcap(all_frames()))
    wanted = events_of(decode("all.pcap"), ())
    for options in ("-F nsecpcap", "-F modpcap", "-F pcapng -t 86400", "-T rawip -L -C 14"):
        expect_equal(options, events_of(decode(convert("all.pcap", *options.split())), ()), wanted)
    short = decode(convert("all.pcap", "-s", "128"))
    expect_equal("-s 128", short["operations"], decode("all.pcap")["operations"])
    expect_equal("-s 128", kinds(short), kinds(decode("all.pcap")))


def framings():
    def cooked(frame, direction=0):
        return struct.pack(">HHH8s", direction, 1, 6, frame[6:12]) + frame[12:]

    def cooked_2(frame, interface=1):
        return frame[12:14] + struct.pack(">HIHBB8s", 0, interface, 1, 0, 6, frame[6:12]) + frame[14:]

    def mirrored(header):
        return lambda frame: [ethernet(ipv4("192.0.2.1", "192.0.2.2", 47, bytes.fromhex(header) + frame))]

    noise = [ethernet(bytes(28), 0x0806), ethernet(ipv4(A, B, 6, bytes(20))),
             ethernet(ipv4(A, B, 17, udp(53, bytes(40)))), b"\0" * 5]
    wrappers = {
        "VLAN": (ETHERNET, lambda f: [f[:12] + b"\x81\x00\x60\x05" + f[12:]]),
        "two VLANs": (ETHERNET, lambda f: [f[:12] + b"\x88\xa8\x00\x07\x81\x00\x60\x05" + f[12:]]),
        "FCS": (ETHERNET, lambda f: [f + b"\xde\xad\xbe\xef"]),
        "other traffic": (ETHERNET, lambda f: [f] + noise),
        "cooked": (COOKED, lambda f: [cooked(f)]),
        "cooked v2": (COOKED_2, lambda f: [cooked_2(f)]),
        "raw IP": (RAW_IP, lambda f: [f[14:]]),
        "ERSPAN I": (ETHERNET, mirrored("000088be")),
        "ERSPAN II": (ETHERNET, mirrored("100088be 00000001" + "00" * 8)),
        "ERSPAN III": (ETHERNET, mirrored("100022eb 00000001" + "00" * 12)),
        "VXLAN": (ETHERNET, lambda f: [ethernet(ipv4(A, B, 17, udp(4789, b"\x08" + bytes(7) + f)))]),
        "in and out of a bridge": (COOKED, lambda f: [cooked(f, 3), cooked(f, 4)]),
        "three interfaces": (COOKED_2, lambda f: [cooked_2(f, i) for i in (1, 2, 3)]),
        "twice from one place": (ETHERNET, lambda f: [f, f]),
        "three times from one place": (COOKED, lambda f: [cooked(f)] * 3),
    }
    frames, numbering = all_frames(), ("frame", "packet", "answer_packet")
    wanted = events_of(decode(pcap(frames)), numbering)
    for name, (link, wrap) in wrappers.items():
        capture = pcap([(micros, each) for micros, frame in frames for each in wrap(frame)], link)
        report = decode(capture)
        expect_equal(name, events_of(report, numbering), wanted)
        counts = report["capture"]
        expect_equal(name, counts["packets"] + counts["copies"] + counts["other_frames"], counts["frames"])
    tagged = pcap([(micros, wrappers["VLAN"][1](frame)[0]) for micros, frame in frames])
    expect_members("the tag", decode(tagged, "--packets")["packets"][0], vlan=5)


def healthy_in_part():
    """Whichever packets a capture lacks, at whichever snap length, none is a problem."""
    for path in CAPTURES:
        if "problem" in KEY[name_of(path)]:
            continue
        frames = read(path)
        for start in range(1, len(frames)):
            expect_equal(f"{path} from {start}", kinds(decode(pcap(frames[start:]))), [])
            expect_equal(f"{path} until {start}", kinds(decode(pcap(frames[:start]))), [])
            if "uc-" not in path:
                expect_equal(f"{path} without {start}", kinds(decode(pcap(frames[:start] + frames[start + 1:]))), [])
        for snap in (74, 80, 96, 128):
            expect_equal(f"{path} at {snap}", kinds(decode(pcap(frames, snap=snap))), [])
        report = decode(pcap(frames)[:-3])
        expect_members(path, report["capture"], complete=False, frames=len(frames) - 1)
        expect_equal(path, kinds(report), [])


if __name__ == "__main__":
    main(globals())
