# shellcheck shell=bash
# The UDP link: on loopback, across a veth pair, and with loss.
# shellcheck disable=SC2016 # single quotes hold awk's fields

udp_stream=(-s 65536 -n 10000)

udp_on_loopback() { # BACK-END
	local options="--link udp --io $1" floor=$BUILD/bench/udp-floor op

	table udp "UDP, --io $1; the UDP floor"
	for op in send write; do
		row "ib_${op}_lat, 8 B, us" perftest "$options" "ib_${op}_lat" -s 8 -n 10000 \
			versus "$floor" latency
	done
	for op in write read send; do
		row "ib_${op}_bw, 64 KiB, Gb/s" perftest "$options" "ib_${op}_bw" "${udp_stream[@]}" \
			versus "$floor" stream
	done
	row "ib_write_bw, 8 B, M/s" perftest "$options" ib_write_bw -s 8 -n 500000 \
		versus "$floor" single
	table udp "UDP, --io $1; UCX tcp"
	for op in write read send; do
		row "ib_${op}_bw, 64 KiB, Gb/s" perftest "$options" "ib_${op}_bw" "${udp_stream[@]}" \
			versus ucx tcp tag_bw "${udp_stream[@]}"
	done
}

measure_udp_uring() { udp_on_loopback uring; }
measure_udp_sockets() { udp_on_loopback sockets; }

tcp_stream() {
	start_server iperf3 --server --one-off --port "$TCP_PORT"
	run_client iperf3 --client "$ADDRESS" --port "$TCP_PORT" --bytes 640M --format m
	from_client '$NF == "receiver" { print $7 / 1000 }'
}

measure_veth() {
	table udp "UDP on a veth pair, MTU 1500; iperf3's TCP"
	row "ib_write_bw, 64 KiB, Gb/s" on_veth perftest "--netdev veth0" ib_write_bw "${udp_stream[@]}" \
		versus on_veth tcp_stream
}

with_loss() { # COMMAND...
	on_both_hosts nft "table ip loss { chain in { type filter hook input priority 0;
		udp dport $UDP_PORT numgen random mod 100 == 0 drop; }; }"
	"$@"
	on_both_hosts nft delete table ip loss
}

# A packet filter sees a whole GSO batch as one datagram, unless the interface segments it.
measure_loss() {
	local batches=(perftest "--link udp" ib_write_bw "${udp_stream[@]}")
	local packets=(on_veth perftest "--netdev veth0" ib_write_bw -s 65536 -n 1000)

	table udp "UDP with 1% loss each way; no loss"
	row "ib_write_bw, Gb/s, batches lost on loopback" with_loss "${batches[@]}" versus "${batches[@]}"
	on_both_hosts ethtool -K veth0 tx-udp-segmentation off
	row "ib_write_bw, Gb/s, packets lost on the veth" with_loss "${packets[@]}" versus "${packets[@]}"
	on_both_hosts ethtool -K veth0 tx-udp-segmentation on
}
