# shellcheck shell=bash
# Kills, crowds and shortages. Each leaves no file, and most check processes and sockets too.

PATH=$STAGE/build/tests/survival:$PATH

# alone PROGRAM...: HOME and TMPDIR are this folder, so a file that was left would show here.
alone() {
	need_namespaces
	mount -t tmpfs none /dev/shm
	run program "${PRELOADED[@]}" "$@"
	expect_equal "the files" "$(find . /dev/shm -mindepth 1 | sort | xargs)" \
		'./log ./program.err ./program.out'
}

kills() {
	local some='[1-9][0-9]*'
	alone kills "$@"
	expect_match "^$some daemons killed; survivors: $some done, $some refused, $some disconnected" \
		program.out
}
TIME_LIMIT=400 add_test kills/shm with_io shm kills 200 1
TIME_LIMIT=400 add_test kills/uring with_io uring kills 100 2
TIME_LIMIT=400 add_test kills/sockets with_io sockets kills 100 3

steps() {
	alone steps 100
	expect_count 5 '^rdma_[a-z_]+: [1-9][0-9]+ kills$' program.out
}
TIME_LIMIT=400 add_test steps steps

crowd() {
	alone crowd "$@"
	expect_match "^$1 processes were served" program.out
}
TIME_LIMIT=200 add_test_per_link crowd/50 crowd 50
TIME_LIMIT=200 add_test_per_link crowd/256 crowd 256
TIME_LIMIT=200 add_test crowd/limit with_io sockets crowd 1019 full

shortage() {
	alone shortage "$1"
	expect_count 2 '^the (server|client) failed at [1-9][0-9]* steps' program.out
}
for lack in descriptors memory allocations heap; do
	TIME_LIMIT=300 add_test "shortage/$lack/shm" with_io shm shortage "$lack"
	TIME_LIMIT=300 add_test "shortage/$lack/udp" with_io sockets shortage "$lack"
done
