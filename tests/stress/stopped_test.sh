# shellcheck shell=bash
# Peers that are stopped or killed. On hardware, the NIC of a stopped process still answers.

# shellcheck source=tests/harness/shell/counters.sh
source "$SRCDIR/tests/harness/shell/counters.sh"

has_traffic() {
	(($(counter counters/port_rcv_packets) > 100))
}

# The 8 tries of this timeout take half a second, and a stream of WRITEs always has one outstanding.
start_stream() { # SECONDS
	local program=(ib_write_bw -F -x 0 -s 64 -u 14 -D "$1")
	need ib_write_bw
	start_server "${program[@]}"
	start_client "${program[@]}"
	wait_until has_traffic
}

# outlasts_a_stop SECONDS
outlasts_a_stop() {
	start_stream $(($1 + 2))
	kill -STOP "${PIDS[server]}"
	sleep "$1"
	kill -CONT "${PIDS[server]}"
	finish_pair
}

TIME_LIMIT=90 add_test local/shm with_io shm outlasts_a_stop 30
add_test local/udp with_io sockets outlasts_a_stop 3
add_test remote/by-default on_veth outlasts_a_stop 2

exact_timeouts_fail() {
	OPTIONS+=(--min-timeout 0)
	start_stream 20
	kill -STOP "${PIDS[server]}"
	wait_until grep -q RETRY_EXC client.err
	expect_explanation client 'in 8 tries of 67 ms'
}
add_test remote/exact on_veth exact_timeouts_fail

a_killed_peer_fails_at_once() {
	start_stream 20
	kill -KILL "${PIDS[server]}"
	wait_until grep -q RETRY_EXC client.err
	expect_explanation client 'will never acknowledge .* Its process has ended'
}
add_test_per_link killed a_killed_peer_fails_at_once
