# shellcheck shell=bash
# Every call of our libfabric provider fails in turn, under AddressSanitizer and its leak check.

# shellcheck source=tests/harness/shell/nth_call.sh
source "$SRCDIR/tests/harness/shell/nth_call.sh"

# sanitized_sweep LEAST_N ARGUMENT...: the sweep must pass at least that many calls.
sanitized_sweep() {
	need gcc
	gcc -g -O1 -D_GNU_SOURCE -fsanitize=address -o sanitized \
		"$SRCDIR/tests/harness/programs/fabric_nth_call.c" -lfabric
	ASAN_OPTIONS=detect_leaks=1 sweep_provider ./sanitized "${@:2}"
	(($(wc -l <sweep.out) > $1)) || fail "the sweep ended before call $1"
}

export TIME_LIMIT=300
for link in rc srd; do
	# Each of the two endpoints posts 256 receives on RC, and 224 on SRD.
	on_link=(on_loopback) receives=512
	[[ $link == rc ]] || on_link=(on_srd) receives=448
	add_test "$link/setup" "${on_link[@]}" sanitized_sweep 30 rdm nth setup
	add_test "$link/receives" "${on_link[@]}" sanitized_sweep $receives rdm nth post_recv+post_srq_recv
	add_test "$link/sends" "${on_link[@]}" sanitized_sweep 6 rdm nth post_send
	add_test "$link/arming" "${on_link[@]}" sanitized_sweep 1 rdm after req_notify_cq --doubling
	add_test "$link/polls" "${on_link[@]}" sanitized_sweep 2 rdm after poll_cq --doubling
	add_test "$link/teardown" "${on_link[@]}" sanitized_sweep 12 rdm nth teardown --may-leak
	add_test "$link/connected" "${on_link[@]}" sanitized_sweep 30 msg nth setup+post_send
done
add_test datagrams sanitized_sweep 25 dgram nth setup+post_send
