# shellcheck shell=bash
# Pairs of cm-transfer, which moves checked data over rdma_cm.

ROUNDS=100

# has_listener NAME: succeed if NAME has printed that it listens. The test fails if NAME has ended.
has_listener() {
	kill -0 "${PIDS[$1]}" 2>/dev/null || fail "$1 ended before it listened"
	grep -q '^listening' "$1.out"
}

# start_transfer PROGRAM...: start the server, named as in a pair, and return once it listens.
start_transfer() {
	start "server${PAIR-}" softnic run "${OPTIONS[@]}" -- "$@" server "$ROUNDS"
	wait_until has_listener "server${PAIR-}"
}

# finish_transfer PROGRAM...: run the client, and fail unless both sides report success.
finish_transfer() {
	start "client${PAIR-}" softnic run "${OPTIONS[@]}" -- "$@" client "$ROUNDS"
	finish_pair
	expect_match '^the transfer succeeded' "client${PAIR-}.out"
	expect_match '^the transfer succeeded' "server${PAIR-}.out"
}

# transfer PROGRAM...: run the server and the client for $ROUNDS rounds.
transfer() {
	start_transfer "$@"
	finish_transfer "$@"
}
