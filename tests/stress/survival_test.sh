# shellcheck shell=bash
# Killed processes, many processes at once, and exhausted resources. No test may leave a file
# behind, and most also check that no process or socket is left.

PATH=$STAGE/build/tests/stress:$PATH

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

kill_in_call() {
	alone kill-in-call 100
	expect_count 5 '^rdma_[a-z_]+: [1-9][0-9]+ kills$' program.out
}
TIME_LIMIT=400 add_test kill-in-call kill_in_call

many_processes() {
	alone many-processes "$@"
	expect_match "^$1 processes were served" program.out
}
TIME_LIMIT=200 add_test_per_link many-processes/50 many_processes 50
TIME_LIMIT=200 add_test_per_link many-processes/256 many_processes 256
TIME_LIMIT=200 add_test many-processes/limit with_io sockets many_processes 1019 full

# senders_in_turn COUNT FILES: with the usual limit on open files, the last senders get no ring.
senders_in_turn() {
	ulimit -Sn "$2"
	many_processes "$1" in-turn
}
TIME_LIMIT=200 add_test many-processes/in-turn/rings with_io shm senders_in_turn 1100 4096
TIME_LIMIT=200 add_test many-processes/in-turn/few-files with_io shm senders_in_turn 1030 1024

exhaustion() {
	alone exhaustion "$1"
	expect_count 2 '^the (server|client) failed at [1-9][0-9]* steps' program.out
}
for lack in descriptors memory allocations heap; do
	TIME_LIMIT=300 add_test "exhaustion/$lack/shm" with_io shm exhaustion "$lack"
	TIME_LIMIT=300 add_test "exhaustion/$lack/udp" with_io sockets exhaustion "$lack"
done
