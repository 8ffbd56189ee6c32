# shellcheck shell=bash
# Pairs of cm-transfer, which moves checked data over rdma_cm.

ROUNDS=100

has_listener() {
	kill -0 "${PIDS[$1]}" 2>/dev/null || fail "$1 ended before it listened"
	grep -q '^listening' "$1.out"
}

# start_transfer PROGRAM...: the server, named as in a pair. It returns once that listens.
start_transfer() {
	start "server${PAIR-}" softnic run "${OPTIONS[@]}" -- "$@" server "$ROUNDS"
	wait_until has_listener "server${PAIR-}"
}

finish_transfer() {
	start "client${PAIR-}" softnic run "${OPTIONS[@]}" -- "$@" client "$ROUNDS"
	finish_pair
	expect_match '^the transfer succeeded' "client${PAIR-}.out"
	expect_match '^the transfer succeeded' "server${PAIR-}.out"
}

transfer() {
	start_transfer "$@"
	finish_transfer "$@"
}
