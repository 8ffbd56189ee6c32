# shellcheck shell=bash
# Pairs of tests/survival/talker, which moves checked data over rdma_cm.

PATH=$STAGE/build/tests/survival:$PATH
ROUNDS=100

has_listener() {
	kill -0 "${PIDS[$1]}" 2>/dev/null || fail "$1 ended before it listened"
	grep -q '^listening' "$1.out"
}

# start_talk PROGRAM...: the server, named as in a pair. It returns once that listens.
start_talk() {
	start "server${PAIR-}" softnic run "${OPTIONS[@]}" -- "$@" server "$ROUNDS"
	wait_until has_listener "server${PAIR-}"
}

finish_talk() {
	start "client${PAIR-}" softnic run "${OPTIONS[@]}" -- "$@" client "$ROUNDS"
	finish_pair
	expect_match '^the talk went well' "client${PAIR-}.out"
	expect_match '^the talk went well' "server${PAIR-}.out"
}

talk() {
	start_talk "$@"
	finish_talk "$@"
}
