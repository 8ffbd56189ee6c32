# shellcheck shell=bash
# Programs that forbid themselves new processes, and so cannot start the daemon.

# shellcheck source=tests/harness/shell/transfer.sh
source "$SRCDIR/tests/harness/shell/transfer.sh"

# shellcheck disable=SC2016 # for the inner shell
SANDBOXED=(sh -c 'LD_PRELOAD=$LD_PRELOAD:$0 exec "$@"' "$STAGE/build/tests/harness/tools/.libs/no-processes.so")

# Without this, the other tests would show nothing.
the_sandbox_kills() {
	need_namespaces
	run_to_status 159 program "${PRELOADED[@]}" "${SANDBOXED[@]}" cm-transfer server 1
}
add_test kills-who-starts-a-daemon the_sandbox_kills

add_test_per_link run transfer "${SANDBOXED[@]}" cm-transfer

# launched_by SCRIPT: it starts the server, "$@", after an idle daemon would have left.
launched_by() {
	start server "$@" "${SANDBOXED[@]}" cm-transfer server "$ROUNDS"
	wait_until grep -q '^listening' server.out
	run client softnic run -- cm-transfer client "$ROUNDS"
	wait_until grep -q '^the transfer succeeded' server.out
}
add_test late launched_by softnic run -- sh -c 'sleep 1.5; exec "$@"' sh
add_test detached launched_by softnic run -- sh -c '(sleep 1.5; exec "$@") &' sh
# shellcheck disable=SC2016 # for the inner shell
add_test env launched_by bash -c 'eval "$(softnic env)"; sleep 1.5; "$@"; exit' bash

# The client's daemon gets the sockets back from the server.
outlives_the_daemon() {
	need_namespaces
	start_transfer "${SANDBOXED[@]}" cm-transfer
	kill -KILL "$(daemons)"
	sleep 0.2
	finish_transfer "${SANDBOXED[@]}" cm-transfer
}
add_test daemon-killed outlives_the_daemon
