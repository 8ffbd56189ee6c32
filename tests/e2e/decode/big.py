"""Long captures.

usage: big.py write FILE PACKETS QPS     make one: a WRITE and its ACK by turns, and a few losses
       big.py TEST
"""
import resource

from helpers import *

LOSS_EVERY = 10007


def exchange(packets, qps, answered=True):
    """Yields frames, and in all exactly @packets of them."""
    def steps():
        for nth in range(packets):
            qp, psn = nth % qps, nth // qps + 5000 * (nth % qps)
            write = request(WRITE, psn, 64, reth(64, 0x7F0000000000 + 64 * nth), qpn=0x10000 + qp)
            yield write
            if answered and nth % LOSS_EVERY == LOSS_EVERY - 1:
                yield response(ACK, psn, SEQUENCE_NAK, qpn=0x100 + qp)
                yield write
            if answered:
                yield response(ACK, psn, qpn=0x100 + qp)
    return (frame for frame, _ in zip(steps(), range(packets)))


def write(path, packets, qps, answered=True):
    with open(path, "wb") as out:
        out.writelines(pcap_parts(timed(exchange(int(packets), int(qps), answered), 2)))


def expect_bounded_memory():
    peak_kib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    assert peak_kib * 1024 < 200e6, f"it took {peak_kib} KiB"


def million():
    write("big.pcap", 10**6, 16)
    output = text("big.pcap")
    assert output.startswith("big.pcap: 1,000,000 RoCEv2 packets in 2 s, 16 connections, 49 problems"), output
    with open("big.json", "w+b") as out:
        subprocess.run(["softnic", "decode", "--json", "big.pcap"], stdout=out, check=True)
        out.seek(0)
        expect_equal("the WRITEs", sum(b'"outcome":"completed"' in line for line in out), 10**6 // 2 - 49)
    expect_bounded_memory()
    done = run("big.pcap", "--html", "big.html")
    assert done.returncode == 125 and b"a page holds at most 250,000 packets" in done.stderr, done
    os.environ["TMPDIR"] = "absent"
    done = run("big.pcap")
    assert done.returncode == 125 and b"set TMPDIR" in done.stderr, done


def never_answered():
    """Each request stays open, which is the most that the decoder must hold."""
    write("big.pcap", 10**6, 200, answered=False)
    output = text("big.pcap")
    assert "200 connections, no problems" in output and output.count("-> 5,000 WRITE") == 16, output
    expect_bounded_memory()


def too_many_qps():
    write("big.pcap", 140000, 70000)
    output = text("big.pcap")
    assert "32,768 connections" in output and "past the limit on QPs" in output, output
    expect_bounded_memory()


if __name__ == "__main__":
    main(globals())
