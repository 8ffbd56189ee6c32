# shellcheck shell=bash
# The shared-memory link against UCX, and the floor for both.

shm_table() {
	table auto "Shared memory; UCX posix,cma"
}

shm_row() { # TITLE PERFTEST-TOOL UCX-TEST BYTES ITERATIONS
	row "$1" perftest "" "$2" -s "$4" -n "$5" versus ucx posix,cma "$3" -s "$4" -n "$5"
}

shm_bandwidth() { # TOOL
	shm_table
	shm_row "$1, 64 KiB, Gb/s" "$1" tag_bw 65536 20000
	shm_row "$1, 1 MiB, Gb/s" "$1" tag_bw 1048576 1250
}

measure_shm_write() { shm_bandwidth ib_write_bw; }
measure_shm_read() { shm_bandwidth ib_read_bw; }
measure_shm_send() { shm_bandwidth ib_send_bw; }

measure_shm_lat() {
	shm_table
	shm_row "ib_send_lat, 8 B, us" ib_send_lat tag_lat 8 50000
	shm_row "ib_write_lat, 8 B, us" ib_write_lat ucp_put_lat 8 10000
}

measure_shm_rate() {
	shm_table
	shm_row "ib_write_bw, 8 B, M/s" ib_write_bw tag_bw 8 1000000
}

measure_shm_floor() {
	# shellcheck disable=SC2034 # the floor does not use softnic, so row must run no baseline
	local floor=$BUILD/bench/shm-floor BASELINE=

	table auto "The floor of shared memory"
	row "a cache line, one way, ns" line_latency_ns
	row "a ring, ordered words and CRCs, Gb/s" "$floor" ring-crc
	row "a ring, ordered words, Gb/s" "$floor" ring-words
	row "a ring, memcpy of 4 KiB, Gb/s" "$floor" ring-4k
	row "a ring, memcpy of 32 KiB, Gb/s" "$floor" ring-32k
	# Without ptrace rights, the program says so and the row is left out.
	if "$floor" one-copy >/dev/null; then row "process_vm_readv, Gb/s" "$floor" one-copy; fi
}

line_latency_ns() {
	echo "$("$BUILD/bench/shm-floor" line-latency)e3"
}
