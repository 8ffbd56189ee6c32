# shellcheck shell=bash
# The host daemon, and processes that come and go.

has_no_daemon() {
	[[ -z $(daemons) ]]
}

has_ended() {
	! kill -0 "$1" 2>/dev/null
}

# The second client keeps the daemon alive, so the pipe closes only if the daemon never held it.
holds_no_descriptor() {
	local daemon reader
	need_namespaces
	mkfifo -m 666 pipe
	cat pipe >/dev/null &
	reader=$!
	start starter sh -c 'exec softnic run -- ibv_rc_pingpong -g 0 -p 18516 >pipe 2>&1 3>&1 9>&1'
	wait_until is_listening starter tcp 18516
	daemon=$(daemons)
	start_server ibv_rc_pingpong -g 0
	kill "${PIDS[starter]}"
	wait_until has_ended $reader
	expect_equal "the daemon" "$(daemons)" "$daemon"
	expect_equal "its folder" "$(readlink "/proc/$daemon/cwd")" /
}
add_test daemon/holds-no-descriptor holds_no_descriptor

leaves_after_its_last_client() {
	need_namespaces
	start_server ibv_rc_pingpong -g 0
	expect_equal "the number of daemons" "$(daemons | wc -l)" 1
	kill -KILL "${PIDS[server]}"
	wait_until has_no_daemon
	expect_count 0 ':12B7 ' <(cat /proc/net/udp*)
	PAIR=-again compare -s 4K --only send
}
add_test daemon/leaves leaves_after_its_last_client

has_free_port() {
	! grep -qs ':12B7 ' /proc/net/udp*
}

stays_for_a_run_but_frees_the_port() {
	need_namespaces
	start shell softnic run -- sh -c 'ibv_devinfo; exec sleep 60'
	wait_until grep -q softnic0 shell.out
	wait_until has_free_port
	expect_equal "the number of daemons" "$(daemons | wc -l)" 1
	kill "${PIDS[shell]}"
	wait_until has_no_daemon
}
add_test daemon/stays-for-a-run stays_for_a_run_but_frees_the_port

# As a container's first process, the program would be the daemon's parent.
is_no_child_of_the_first_process() {
	local as_user=(unshare --pid --fork --mount-proc "${as_user[@]}")
	need_namespaces
	need python3
	run_to_status 1 program softnic run -- python3 -c 'import os; os.waitpid(-1, os.WNOHANG)'
	expect_match ChildProcessError program.err
}
add_test daemon/is-no-child is_no_child_of_the_first_process

is_replaced_when_killed() {
	need_namespaces
	start_server ibv_rc_pingpong -g 0 -n 10
	kill -KILL "$(daemons)"
	start_client ibv_rc_pingpong -g 0 -n 10
	finish_pair
}
add_test daemon/is-replaced is_replaced_when_killed

pairs_share_a_port() {
	local n program=(verbs-compare --events -s 64K --only "send,write,read,ud")
	OPTIONS+=(--port 4791)
	for n in {1..4}; do
		PAIR=$n TCP_PORT=1900$n start_server "${program[@]}" -p "1900$n" --seed "$n"
	done
	for n in {1..4}; do PAIR=$n start_client "${program[@]}" -p "1900$n" --seed "$n"; done
	for n in {1..4}; do
		PAIR=$n finish_pair
		expect_count 4 ' ok ' "client$n.out"
	done
}
add_test_per_link pairs-share-a-port pairs_share_a_port

# exit_after_recv WAY [STATUS]
exit_after_recv() {
	start_server exit-after-recv --how "$1"
	start_client exit-after-recv
	finish client
	finish server "${2-0}"
	expect_match '^the last send completed with success' client.out
}
for way in _exit _Exit exit quick_exit return destroy; do
	add_test_per_link "exit-after-recv/$way" exit_after_recv "$way"
done
add_test_everywhere exit-after-recv/exec exit_after_recv exec
add_test_everywhere exit-after-recv/abort exit_after_recv abort 134
add_test_everywhere exit-after-recv/kill exit_after_recv kill 137

# The daemon ends together with a container's first process, and so sends nothing for it.
container_ends_after_recv() {
	local as_user=(unshare --pid --fork --mount-proc "${as_user[@]}")
	exit_after_recv bare-exit
}
add_test exit-after-recv/container on_veth container_ends_after_recv

# The capture has the daemon's ACK too, so it tells of no unanswered request.
killed_under_a_capture() {
	OPTIONS+=(--pcap both.pcap)
	exit_after_recv kill 137
	run decode softnic decode both.pcap
	expect_match 'no problems' decode.out
}
add_test exit-after-recv/captured killed_under_a_capture

stopped_after_recv() {
	start_server exit-after-recv --how stop
	start_client exit-after-recv
	finish client
	expect_match '^the last send completed with success' client.out
}
add_test_per_link exit-after-recv/stop stopped_after_recv

killed_beside_a_stopped_daemon() {
	need_namespaces
	start_server exit-after-recv --how stop
	start_client exit-after-recv
	wait_until grep -qs 'State:.T' "/proc/${PIDS[server]}/status"
	kill -STOP "$(daemons)"
	kill -KILL "${PIDS[server]}"
	finish client
	finish server 137
}
add_test exit-after-recv/stopped-daemon killed_beside_a_stopped_daemon

killed_under_a_delay() {
	OPTIONS+=(--fault delay=200us)
	exit_after_recv kill 137
}
add_test exit-after-recv/delayed killed_under_a_delay
