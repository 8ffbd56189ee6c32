# shellcheck shell=bash disable=SC2016 # single quotes hold the scripts of inner shells
# --check. The wrong programs are in tests/e2e/programs/misuse.c.

MISUSE=$STAGE/build/tests/e2e/programs/misuse

# misuse STATUS CASE [OPTION]...
misuse() {
	[[ -x $MISUSE ]] || skip "cmocka was not found by configure"
	run_to_status "$1" program softnic run --check "${@:3}" -- "$MISUSE" "$2"
}

# finds CASE NAME PATTERN
finds() {
	misuse 123 "$1"
	expect_count 1 'CHECK FAILED \(' program.err
	expect_match "^softnic: .*CHECK FAILED \($2\): .*$3" program.err
	expect_match '^softnic: --check had findings in 1 process;' program.err
	run unchecked softnic run -- "$MISUSE" "$1"
	expect_count 0 'CHECK FAILED|check warning' unchecked.err
	may_explain program unchecked
}

# warns CASE NAME PATTERN
warns() {
	misuse 0 "$1"
	expect_count 1 "^softnic: .*check warning \($2\): .*$3" program.err
	[[ $2 == events-left ]] || expect_count 1 '^softnic:' program.err
	may_explain program
}

while IFS='|' read -r verdict case name pattern; do
	add_test "$verdict/$case" "$verdict" "$case" "$name" "$pattern"
done <<'TABLE'
finds|changed_at_once|buffer-changed|changed while wr_id 0 \(RDMA WRITE of 65536 bytes\) was in flight
finds|changed_before_the_poll|buffer-changed|RDMA WRITE of 64 bytes
finds|changed_towards_itself|buffer-changed|RDMA WRITE of 64 bytes
finds|changed_while_no_receive_is_posted|buffer-changed|SEND of 64 bytes
finds|unmapped|memory-unmapped|a peer used the 64 bytes at 0x.* unmapped by munmap since
finds|unmapped_unseen|memory-unmapped|64 bytes at 0x.* unmapped or protected
finds|discarded_in_the_middle|memory-unmapped|unmapped by madvise
finds|mapped_again|memory-unmapped|a work request used .* unmapped by mmap with MAP_FIXED
finds|mapped_and_registered_again|memory-unmapped|unmapped by mmap with MAP_FIXED
warns|lkey_as_rkey|key-mixup|a peer used 0x.*, which is the lkey of the MR
warns|rkey_as_lkey|key-mixup|a work request used 0x.*, which is the rkey of the MR
warns|changed_after_an_unsignaled_write|unsignaled-reuse|RDMA WRITE of 64 bytes
warns|receives_overlap|receives-overlap|has 1 byte at 0x
warns|cq_too_small|cq-too-small|a CQ of 127 entries serves queues of 200 requests
warns|cq_too_small_for_an_srq|cq-too-small|a CQ of 31 entries serves queues of 1003 requests
warns|above_memlock|memlock|ibv_reg_mr: hardware would now pin [67][0-9][0-9] KiB.* is 512 KiB
warns|left_at_exit|objects-left|by the program's exit: 2 QPs, 2 CQs, 2 MRs, 1 PD$
warns|left_at_close|objects-left|by ibv_close_device: 1 QP, 1 CQ, 1 MR, 1 PD$
warns|events_left|events-left|exit: 1 of the events
warns|async_event_left|events-left|ibv_close_device: 1 of the events
warns|empty_sge|empty-sge|SGE 0 has length 0
warns|loopback|loopback|rdma_bind_addr: 127.0.0.1 works here
TABLE

for case in changed_after_the_{poll,reply} changed_by_a_read_before_a_fence stale_but_unused \
	locked_and_protected mapped_again_on_demand receives_adjoin probes_with_a_small_cq within_memlock \
	cq_outlives_an_srq; do
	add_test "silent/$case" misuse 0 "$case"
done

poisons() {
	misuse 0 print_a_flushed_receive
	expect_equal "the fields" "$(<program.out)" \
		'wr_id 0 vendor_err 0 opcode a5a5a5a5 byte_len a5a5a5a5 wc_flags a5a5a5a5'
}
add_test poison poisons

quiet_keeps_findings() {
	misuse 123 mapped_again --quiet
	expect_match 'CHECK FAILED \(' program.err
	may_explain program
	run warning softnic run --check --quiet -- "$MISUSE" cq_too_small
}
add_test quiet quiet_keeps_findings

# in_a_descendant STATUS SCRIPT: the script has a program with a finding as "$@".
in_a_descendant() {
	[[ -x $MISUSE ]] || skip "cmocka was not found by configure"
	mkdir -m 777 tmp
	run_to_status "$1" program env TMPDIR="$PWD/tmp" softnic run --check -- \
		bash -c "$2" - "$MISUSE" mapped_again
	expect_match '^softnic: --check had findings' program.err
	expect_equal "what is left" "$(ls tmp)" ''
	may_explain program
}
add_test status/grandchild in_a_descendant 123 \
	'for fd in {3..30}; do exec {fd}>&-; done; cd /; ("$@"); true'
add_test status/nested in_a_descendant 123 'softnic run --check -- "$@"; true'
add_test status/own in_a_descendant 42 '"$@"; exit 42'
add_test status/signal in_a_descendant 143 '"$@"; kill $$'
add_test status/clean run program softnic run --check -- true

cannot_run() {
	run_to_status 127 program softnic run --check -- ./missing
	expect_explanation program 'cannot run ./missing'
}
add_test status/127 cannot_run

# A shell shows a signal as 128 plus its number too, so ask Python.
dies_as_the_program_did() {
	need python3
	run program python3 -c 'import subprocess
print(subprocess.run(["softnic", "run", "--check", "sh", "-c", "kill -USR1 $$"]).returncode)'
	expect_equal "the status" "$(<program.out)" -10
}
add_test signals/own dies_as_the_program_did

passes_signals_on() {
	start program softnic run --check -- sh -c 'trap "exit 7" TERM; echo ready; sleep 30 & wait'
	wait_until grep -q ready program.out
	kill "${PIDS[program]}"
	finish program 7
}
add_test signals/passed-on passes_signals_on

# Real-time signals queue, so none can hide behind another. The last comes after any second copy.
a_groups_signal_comes_once() {
	need python3
	start program setsid softnic run --check -- python3 -uc 'import signal as s
both = {s.SIGRTMIN, s.SIGRTMIN + 1}
s.pthread_sigmask(s.SIG_BLOCK, both)
print("ready")
while s.sigwait(both) == s.SIGRTMIN: print("got it")'
	wait_until grep -q ready program.out
	wait_until has_three_children "${PIDS[program]}"
	kill -RTMIN -- "-${PIDS[program]}"
	kill -RTMIN+1 "${PIDS[program]}"
	finish program
	expect_count 1 'got it' program.out
}
# They are the program, the monitor of signals and the remover of the file.
has_three_children() {
	(($(grep -ls "^PPid:\s*$1$" /proc/[0-9]*/status | wc -l) == 3))
}
add_test signals/to-the-group a_groups_signal_comes_once

status_finds_the_program() {
	OPTIONS+=(--check)
	start_server ibv_rc_pingpong -g 0
	run status softnic status "${PIDS[server]}"
	expect_match '^ibv_rc_pingpong\[' status.out
	may_explain server # its receives overlap
}
add_test status/by-the-pid-of-run status_finds_the_program

has_ended() {
	! grep -qs '^State:\s*[^Z[:space:]]' "/proc/$1/status"
}

takes_the_program_with_it() {
	start program env TMPDIR="$PWD" softnic run --check -- sh -c 'echo $$; exec sleep 30'
	wait_until test -s program.out
	kill -KILL "${PIDS[program]}"
	wait_until has_ended "$(<program.out)"
}
add_test signals/kill takes_the_program_with_it

execs_without_check() {
	start program softnic run -- sh -c 'echo $$'
	finish program
	expect_equal "its PID" "$(<program.out)" "${PIDS[program]}"
}
add_test execs-without execs_without_check

in_a_ci_job() {
	[[ -x $MISUSE ]] || skip "cmocka was not found by configure"
	run job sh -ec 'eval "$(softnic env --check --log rdma.log)"; cd /; "$1" cq_too_small
		! grep "CHECK FAILED" "$SOFTNIC_LOG" || exit; "$1" mapped_again' sh "$MISUSE"
	expect_count 1 '^softnic: misuse\[[0-9]+\]: CHECK FAILED \(memory-unmapped\): ' rdma.log
}
add_test env in_a_ci_job

# passes COMMAND...: a correct pair may get warnings, and nothing else.
passes() {
	OPTIONS+=(--check --log check.log)
	"$@"
	expect_equal "what is no warning" "$(sed '/ check warning (/d' check.log)" ''
}

for kind in rc uc ud srq; do
	add_test "stock/${kind}_pingpong" passes pair "ibv_${kind}_pingpong" -g 0 -n 200 -c
done
add_test stock/rc_pingpong-events passes pair ibv_rc_pingpong -g 0 -n 200 -e
add_test stock/compare passes compare -s 64K

has_cm_listener() {
	"${as_user[@]:?}" softnic status >status.out
	grep -q 'rdma_cm id  LISTENING' status.out
}

rping_pair() {
	need rping
	start server softnic run "${OPTIONS[@]}" -- rping -s -a "$SERVER_ADDRESS" -C 200 -V
	wait_until has_cm_listener
	start_client rping -c -C 200 -V -a
	finish_pair
}
add_test stock/rping passes rping_pair

# This needs no --check. A correct program may leave its CQ unarmed while it does something else.
a_sleep_that_nothing_can_end() {
	[[ -x $MISUSE ]] || skip "cmocka was not found by configure"
	start computes softnic run -- "$MISUSE" computes_unarmed
	wait_until grep -q computing computes.out
	start sleeps softnic run -- "$MISUSE" sleeps_unarmed
	wait_until grep -q '^softnic:' sleeps.err
	expect_explanation sleeps 'ibv_get_cq_event will not return: .* 2 completions are unpolled'
}
add_test unarmed-cq a_sleep_that_nothing_can_end
