# shellcheck shell=bash
# Jobs that overload the host, for the quick suite and at full size for the long one.

# shellcheck source=tests/harness/shell/hosts.sh
source "$SRCDIR/tests/harness/shell/hosts.sh"

# all_to_all [--end-together] COUNT rc|uc|ud: COUNT processes send to each other at once, and each
# must get every message.
all_to_all() {
	local count=$1
	[[ $1 != --end-together ]] || count=$2
	run job softnic run "${OPTIONS[@]}" -- all-to-all "$@"
	expect_match "^$count processes got every message" job.out
}

# all_to_all_by_rings COUNT [first]: as all_to_all on RC, and every packet must go through a ring.
# The processes end together, because a process that has ended has no ring.
all_to_all_by_rings() {
	ulimit -Sn 4096 # With less, an ACK may go through the daemon while its ring waits.
	OPTIONS+=(--verbose --log job.log)
	all_to_all --end-together "$1" rc "${@:2}"
	expect_count "$1" 'counters:.* sent_packets=([0-9]+) .*shared_packets=\1( |$)' job.log
}

# disconnects COUNT SIGNAL STATUS: the server ends by SIGNAL while its client is stopped.
disconnects() {
	start server softnic run "${OPTIONS[@]}" -- connections server "$1" "$SERVER_ADDRESS"
	wait_until grep -q listening server.out
	start_client connections client "$1"
	wait_until grep -q established server.out
	kill -STOP "${PIDS[client]}"
	kill "-$2" "${PIDS[server]}"
	finish server "$3"
	sleep 0.5
	kill -CONT "${PIDS[client]}"
	finish client
	expect_match '^disconnected' client.out
}
