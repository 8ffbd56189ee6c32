# shellcheck shell=bash disable=SC2016 # single quotes hold the scripts of inner shells
# --summary and --require-rdma.

# shellcheck source=tests/harness/shell/lab.sh
source "$SRCDIR/tests/harness/shell/lab.sh"

PINGPONG=(ibv_rc_pingpong -g 0 -n 100 -s 5000 -e)

# expect_summary NAME TOTAL [VERB]...: NAME's summary has exactly these lines. TOTAL is a pattern.
expect_summary() {
	expect_count 1 "^softnic: summary: $2" "$1.err"
	expect_equal "the verbs of $1" "$(sed -n 's/^softnic: summary: \(.*: \)/\1/p' "$1.err")" \
		"$(printf '%s\n' "${@:3}")"
	may_explain "$1"
}

server_listens() {
	grep -Eqs ":$(printf %04X 18515) [0-9A-F:]+ 0A " /proc/net/tcp{,6}
}

# both_ends PROGRAM...: run a server and its client.
both_ends() {
	"$@" &
	wait_until server_listens
	"$@" 127.0.0.1
	wait $!
}

# summarize FUNCTION [ARG]...: call FUNCTION under --summary, as the process named program.
summarize() {
	write_script "$@"
	run program softnic run --summary "${OPTIONS[@]}" -- ./script
}

# counts_once KIND CONNECTIONS
counts_once() {
	summarize both_ends "ibv_$1_pingpong" -g 0 -n 100 -s 1000 -e
	expect_summary program \
		"2 processes, $2, 200000 bytes moved, [0-9]+ resent packets?, 0 failed completions$" \
		'SEND: 200 operations, 200000 bytes'
}
add_test once/rc counts_once rc '1 connection'
add_test once/uc counts_once uc '1 connection'
add_test once/ud counts_once ud '0 connections'

# counts_verb LINE TOOL [OPTION]...: each end alone has LINE, and so has a run around both ends.
counts_verb() {
	need "$2"
	summarize both_ends bash -c 'exec softnic run --summary -- "$@" 2>>ends.err' - "${@:2}" -F -n 20
	expect_summary program '2 processes, ' "$1"
	expect_count 2 '^softnic: summary: 1 process, ' ends.err
	expect_count 2 "^softnic: summary: $1$" ends.err
	may_explain ends
}
add_test verb/write counts_verb 'RDMA WRITE: 20 operations, 200000 bytes' ib_write_bw -s 10000
add_test verb/read counts_verb 'RDMA READ: 20 operations, 200000 bytes' ib_read_bw -s 10000
add_test verb/atomic counts_verb 'atomic: 20 operations, 160 bytes' ib_atomic_bw

on_efa() {
	OPTIONS+=(--profile efa-no-write)
	"$@" -c SRD -x 0
}
add_test verb/srd-send on_efa counts_verb 'SEND: 20 operations, 160000 bytes' ib_send_bw -s 8000
add_test verb/srd-read on_efa counts_verb 'RDMA READ: 20 operations, 200000 bytes' ib_read_bw -s 10000

resends_add_no_bytes() {
	need ib_write_bw
	OPTIONS+=(--fault drop=5% --fault duplicate=20%)
	summarize both_ends ib_write_bw -F -n 20 -s 20000
	expect_summary program '.* 400000 bytes moved, [1-9][0-9]* resent' \
		'RDMA WRITE: 20 operations, 400000 bytes'
}
add_test resends resends_add_no_bytes

# Of three WRITEs, one succeeds, one fails and one is flushed.
failures_add_no_bytes() {
	run program softnic run --summary -- "$STAGE/build/lib/softnic/lesson-wrong-key"
	expect_summary program '1 process, 1 connection, 16 bytes moved, .* 1 failed completion$' \
		'RDMA WRITE: 1 operation, 16 bytes'
}
add_test failures failures_add_no_bytes

# The server waits for a message that never comes.
kill_the_server() {
	"${PINGPONG[@]}" -n 101 &
	wait_until server_listens
	"${PINGPONG[@]}" 127.0.0.1
	kill -KILL $!
}

counts_a_killed_process() {
	summarize eval "$(declare -p PINGPONG); kill_the_server"
	expect_summary program '2 processes, 1 connection,' 'SEND: 200 operations, 1000000 bytes'
}
add_test killed counts_a_killed_process

ignores_other_runs() {
	start idle softnic run --summary --require-rdma 1 -- sh -c \
		'ibv_devinfo; until [ -e over ]; do sleep 0.02; done'
	wait_until grep -q softnic0 idle.out
	OPTIONS+=(--summary)
	pair "${PINGPONG[@]}"
	touch over
	finish idle 122
	expect_summary idle '1 process, 0 connections, 0 bytes moved'
	for name in server client; do
		expect_summary $name '1 process, 1 connection,' 'SEND: 200 operations, 1000000 bytes'
	done
}
add_test other-runs ignores_other_runs

# requires SIZE STATUS: the pair moves 2048 bytes.
requires() {
	write_script both_ends ibv_rc_pingpong -g 0 -n 1 -s 1024 -e
	run_to_status "$2" program softnic run --require-rdma "$1" -- ./script
	((!$2)) || expect_explanation program \
		'--require-rdma: .* moved 2048 bytes by RDMA, and 2049 are required; 2 processes opened'
}
add_test require/met requires 2K 0
add_test require/missed requires 2049 122

statuses() {
	run_to_status 122 nothing softnic run --require-rdma 1g -- true
	expect_explanation nothing 'moved 0 bytes by RDMA, and 1073741824 are required; no process opened'
	run_to_status 3 failing softnic run --require-rdma 1M -- sh -c 'exit 3'
	run_to_status 122 variable env SOFTNIC_REQUIRE_RDMA=1 softnic run -- true
	run_to_status 7 inner softnic run --require-rdma 1 -- sh -c 'softnic run -- true && exit 7'
	may_explain variable
}
add_test require/statuses statuses

refusals() {
	local size count=0
	for size in '' M -1 ' 1' 1.5M 1MB 1X 16777216T 18446744073709551616; do
		run_to_status 125 size$((++count)) softnic run --require-rdma "$size" -- true
		expect_explanation size$count 'it must be a whole number of bytes'
	done
	run_to_status 125 shell softnic env --require-rdma 1M
	expect_explanation shell 'softnic env does not take --require-rdma'
	run_to_status 125 folder env TMPDIR=/missing softnic run --summary -- true
	expect_explanation folder '--summary: cannot make a folder in /missing'
	run unreachable env SOFTNIC_TOTALS=/missing softnic run -- ibv_devinfo
	expect_explanation unreachable '--summary and --require-rdma miss this process'
}
add_test refusals refusals

refuses_the_variables_too() {
	run_to_status 125 shell env SOFTNIC_REQUIRE_RDMA=1G softnic env
	expect_explanation shell 'softnic env does not take SOFTNIC_REQUIRE_RDMA'
	run_to_status 125 demo env SOFTNIC_SUMMARY=1 softnic demo
	expect_explanation demo 'softnic demo does not take SOFTNIC_SUMMARY'
	run off env SOFTNIC_SUMMARY=0 softnic env
	run nested env SOFTNIC_REQUIRE_RDMA=1 softnic run -- sh -c 'softnic env && softnic demo'
}
add_test require/variable refuses_the_variables_too

finding_comes_first() {
	local misuse=$STAGE/build/tests/e2e/programs/misuse
	need "$misuse"
	run_to_status 123 program softnic run --check --require-rdma 1G -- "$misuse" mapped_again
	expect_match '^softnic: --require-rdma: the command succeeded' program.err
	may_explain program
}
add_test require/after-check finding_comes_first

counts_a_forked_child() {
	need cc
	cc -o program -x c - -libverbs <<-'C'
		#include <infiniband/verbs.h>
		#include <sys/wait.h>
		#include <unistd.h>
		static int use(void) { return !ibv_open_device(ibv_get_device_list(NULL)[0]); }
		int main(void)
		{
			int status = use();
			if (!fork())
				_exit(0); /* This child opens nothing, and does not count. */
			wait(NULL);
			if (status || !fork())
				return status || use() || use();
			wait(&status);
			return status || use();
		}
	C
	run program softnic run --summary -- ./program
	expect_summary program '2 processes, '
}
add_test forked counts_a_forked_child

nests_eight_runs() {
	local runs=()
	for _ in {1..8}; do runs+=(softnic run --summary --); done
	run eight "${runs[@]}" ibv_devinfo
	expect_count 8 '^softnic: summary: 1 process, ' eight.err
	run_to_status 125 nine "${runs[@]}" softnic run --summary -- true
	expect_count 1 '^softnic: --summary: at most 8 runs with --summary or --require-rdma can be nested' nine.err
	may_explain eight nine
}
add_test nested/limit nests_eight_runs

outlives_the_outer_run() {
	cat >inner <<-'SH'
		touch begun
		until [ -e over ]; do sleep 0.02; done
		ibv_devinfo
	SH
	run outer softnic run --summary -- sh -c \
		'softnic run --summary -- sh inner 2>inner.err & until [ -e begun ]; do sleep 0.02; done'
	touch over
	wait_until grep -q 'summary: [0-9]' inner.err
	expect_explanation inner 'summary: 1 process, '
	may_explain outer
}
add_test nested/outer-has-ended outlives_the_outer_run

# Each host has its own /dev/shm.
inner_file_is_out_of_reach() {
	need_lab
	run lab softnic lab --summary -- env TMPDIR=/dev/shm \
		sh -c 'softnic run --require-rdma 1 -- softnic on h2 ibv_devinfo; test $? = 122'
	expect_count 1 'miss this process, which cannot use /dev/shm/' lab.err
	expect_summary lab '1 process, '
}
add_test nested/inner-is-out-of-reach inner_file_is_out_of_reach

folder_has_a_colon() {
	mkdir -m 777 a:b
	run program env "TMPDIR=$PWD/a:b" softnic run --summary -- ibv_devinfo
	expect_explanation program 'summary: 1 process, '
}
add_test colon folder_has_a_colon

connections_move_nothing() {
	need ucmatose
	summarize eval 'ucmatose -C 0 -c 3 & wait_until has_cm_listener; ucmatose -C 0 -c 3 -s 127.0.0.1; wait $!'
	expect_summary program '2 processes, 3 connections, 0 bytes moved'
}
has_cm_listener() {
	[[ $(softnic status) == *LISTENING* ]]
}
add_test rdma-cm connections_move_nothing

# as_another_user PROGRAM...
as_another_user() {
	setpriv --reuid=1234 --regid=1234 --clear-groups "$@"
}

counts_other_users() {
	as_another_user true 2>/dev/null || skip "there is no other user"
	write_script both_ends as_another_user "${PINGPONG[@]}"
	softnic run --summary -- ./script 2>program.err
	expect_summary program '2 processes,' 'SEND: 200 operations, 1000000 bytes'
}
add_test other-user counts_other_users

across_hosts() {
	env -i "$(command -v softnic)" on h2 "$@" &
	wait_until host_listens h2 18515
	"$@" h2
	wait $!
}

counts_all_hosts() {
	in_lab 2 1 --summary --require-rdma=900K across_hosts "${PINGPONG[@]}"
	expect_summary lab '2 processes, 1 connection,' 'SEND: 200 operations, 1000000 bytes'
	run_to_status 122 around softnic run --summary --require-rdma 1M -- softnic lab -- ./script
	expect_summary around '2 processes, 1 connection,' 'SEND: 200 operations, 1000000 bytes'
}
add_test lab counts_all_hosts

is_empty() {
	[[ ! $(ls -A "$1") ]]
}

leaves_no_file() {
	mkdir -m 777 tmp
	export TMPDIR=$PWD/tmp
	run ended softnic run --summary --check -- true
	is_empty tmp || fail "a file is left"
	start killed setsid softnic run --summary --check -- sh -c 'echo ready; exec sleep 30'
	wait_until grep -q ready killed.out
	! is_empty tmp || fail "the files are not in TMPDIR"
	kill -KILL -- "-${PIDS[killed]}"
	wait_until is_empty tmp
	may_explain ended
}
add_test no-file leaves_no_file
