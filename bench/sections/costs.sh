# shellcheck shell=bash
# What a capture, a start and an idle process cost.

captured_messages=2000

with_capture() { # TOOL ARG...
	perftest "--pcap $SCRATCH/cost.pcap" "$@"
	stat -c %s "$SCRATCH/cost.pcap" >"$SCRATCH/$1.capture-bytes.$UDP_PORT"
	rm "$SCRATCH/cost.pcap"
}

# Write as many bytes as the last capture of ib_write_bw had, to the same folder. Print the Gb/s of
# that capture's payload, so that the ratio is that of the two times.
plain_write() {
	run_alone dd if=/dev/zero "of=$SCRATCH/plain" bs=64K iflag=count_bytes \
		"count=$(<"$SCRATCH/ib_write_bw.capture-bytes.$UDP_PORT")"
	rm "$SCRATCH/plain"
	from_client "/ copied, / { print $captured_messages * 65536 * 8e-9 / \$(NF - 3) }"
}

measure_pcap() {
	local stream=(ib_write_bw -s 65536 -n "$captured_messages") latency=(ib_send_lat -s 8 -n 20000)

	table auto "With --pcap; a plain write of as many bytes"
	row "ib_write_bw, 64 KiB, Gb/s" with_capture "${stream[@]}" versus plain_write
	table auto "With --pcap; without"
	row "ib_write_bw, 64 KiB, Gb/s" with_capture "${stream[@]}" versus perftest "" "${stream[@]}"
	row "ib_send_lat, 8 B, us" with_capture "${latency[@]}" versus perftest "" "${latency[@]}"
}

# ms_until ARG...: runs softnic with a program that prints the time in microseconds since the epoch.
ms_until() {
	local start=${EPOCHREALTIME/./}

	run_alone "${SOFTNIC_RUN[0]}" "$@"
	echo "$(($(<"$SCRATCH/client.log") - start))e-3"
}

# On a port of its own, the program has to start a daemon.
first_completion_ms() {
	ms_until run --port $((UDP_PORT + 2 * ROUND)) -- "$BUILD/bench/first-completion"
}

cpu_ns() { # PID
	awk '{ ns += $1 } END { printf "%.0f", ns }' /proc/"$1"/task/*/schedstat
}

idle_percent() {
	local before

	start_server "${SOFTNIC_RUN[@]}" -- ibv_rc_pingpong -g 0 -p "$TCP_PORT"
	before=$(cpu_ns "$SERVER")
	sleep 1
	echo "$(($(cpu_ns "$SERVER") - before))e-7"
	kill "$SERVER"
	wait "$SERVER" || true
}

measure_costs() {
	local hosts

	table any Costs
	row "from softnic run to a first completion, ms" first_completion_ms
	row "an idle process, % of a core" idle_percent
	for hosts in 3 32 64; do
		row "until a lab of $hosts hosts is ready, ms" \
			ms_until lab --hosts "$hosts" --devices 2 -- date +%s%6N
	done
}
