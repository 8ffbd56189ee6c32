# shellcheck shell=bash
# Load alone must cause no failure, even with the usual socket buffer of 208 KiB.

# shellcheck source=tests/harness/shell/load.sh
source "$SRCDIR/tests/harness/shell/load.sh"

for job in '64 rc' '128 rc' '128 ud' '100 uc'; do
	for io in shm uring; do
		# shellcheck disable=SC2086 # two words are meant
		TIME_LIMIT=200 add_test "all-to-all/${job/ /-}/$io" with_io $io with_small_buffers all_to_all $job
	done
done

# The kernel lets a user have only as many descriptors in transit as a process may have open.
rings_within_the_usual_file_limit() {
	ulimit -Sn 1024
	OPTIONS+=(--verbose --log job.log)
	all_to_all 80 "$1" first
	expect_count 0 'so UDP is used' job.log
}
for type in rc ud; do
	TIME_LIMIT=200 add_test "all-to-all/rings/$type" with_io shm rings_within_the_usual_file_limit $type
done

has_daemon() {
	[[ $(daemons) ]]
}

# On a crowded host the daemon can fall seconds behind, with ACKs that found no room in its queue.
all_to_all_with_a_late_daemon() {
	local daemon
	start holder softnic run -- sleep 200
	wait_until has_daemon
	daemon=$(daemons)
	start job softnic run "${OPTIONS[@]}" -- all-to-all 128 rc "$daemon"
	wait_until grep -q '^State:.T' "/proc/$daemon/status"
	sleep 12
	kill -CONT "$daemon"
	finish job
	expect_match '^128 processes got every message' job.out
}
TIME_LIMIT=200 add_test all-to-all/late-daemon with_io shm with_small_buffers all_to_all_with_a_late_daemon

add_test_per_link disconnects/killed with_small_buffers disconnects 10000 KILL 137
add_test disconnects/destroyed with_small_buffers disconnects 10000 USR1 0
add_test disconnects/veth on_veth with_small_buffers disconnects 10000 KILL 137
