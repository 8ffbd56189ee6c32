# shellcheck shell=bash
# softnic exercise: each solution passes, and each skeleton and typical mistake gets its hint.

# shellcheck source=tests/harness/shell/manual.sh
source "$SRCDIR/tests/harness/shell/manual.sh"

STRICT='-Wall -Wextra -Wshadow -Werror'

# check STATUS NAME EXERCISE [OPTION]...: run a check, which must leave its TMPDIR empty.
check() {
	[[ -d "scratch space" ]] || mkdir -m 777 "scratch space"
	run_to_status "$1" "$2" env TMPDIR="$PWD/scratch space" softnic exercise "$3" --check "${@:4}"
	expect_equal "what the check left" "$(ls -A "scratch space")" ''
}

file_of() {
	if [[ $1 == capture ]]; then echo "$1.txt"; else echo "$1.c"; fi
}

# edit_solution EXERCISE [SCRIPT]: make the student's file from the solution, by a script of sed.
edit_solution() {
	local file
	file=$(file_of "$1")
	rm -f "$file"
	softnic exercise "$1" --solution | sed -E "${2-}" >"$file"
	[[ -z ${2-} ]] || ! softnic exercise "$1" --solution | cmp -s - "$file" ||
		fail "the script '$2' changes nothing"
}

skeleton_fails_and_solution_passes() {
	need cc
	run copy softnic exercise "$1"
	check 1 skeleton "$1"
	expect_match 'is not written yet' skeleton.out
	expect_count 0 'warning' skeleton.out
	edit_solution "$1"
	CC="cc $STRICT" check 0 solution "$1"
	expect_match "^$1\.(c|txt) passes" solution.out
	expect_count 0 '^FAIL' solution.out
}

EXERCISES=(connect echo gather datagram stream lookup ring lock capture)
for exercise in "${EXERCISES[@]}"; do
	add_test "$exercise/solution" skeleton_fails_and_solution_passes "$exercise"
done

every_exercise_is_tested_and_documented() {
	local exercise
	run list softnic exercise --list
	expect_equal "the exercises" "$(cut -d ' ' -f 1 list.out | xargs)" "${EXERCISES[*]}"
	for exercise in "${EXERCISES[@]}"; do
		expect_match "^\| \`$exercise\` " "$(checkout)/docs/exercises.md"
	done
}
add_test list every_exercise_is_tested_and_documented

## Wrong answers

# gets_hint EXERCISE SCRIPT PATTERN...: the edited solution fails, and the check prints each pattern.
gets_hint() {
	local pattern
	need cc
	edit_solution "$1" "$2"
	check 1 check "$1" "${OPTIONS[@]}"
	expect_count 0 '^FAIL +the build' check.out
	for pattern in "${@:3}"; do expect_match "$pattern" check.out; done
}

# wrong EXERCISE/NAME SCRIPT PATTERN...
wrong() {
	add_test "$1" gets_hint "${1%/*}" "${@:2}"
}

# fails_by_packets EXERCISE SCRIPT PATTERN...: as gets_hint, but the driver finds no wrong result.
fails_by_packets() {
	gets_hint "$@"
	expect_count 0 "^ +$1: |This happened in" check.out
}

wrong connect/own-psn 's/rq_psn = remote/rq_psn = local/' 'must be the remote first_psn'
wrong connect/no-retry 's/retry_cnt = 7/retry_cnt = 0/' 'first lost packet ends the connection'
wrong connect/no-access '/qp_access_flags/d' 'qp_access_flags' 'in a WRITE by the peer'

wrong echo/whole-buffer 's/wc.byte_len/ECHO_MAX_BYTES/' 'the length is in the byte_len'
wrong echo/no-new-receive '/receive_into_slot\(side, wc/d' 'posted receives is 3, not 4'
wrong echo/first-slot 's/\(side, wc.wr_id, /(side, 0, /' "use the completion's wr_id" 'message 2'
wrong echo/no-wait '/^\tawait_completion/d' 'before it had polled the completion'

wrong gather/one-key 's/pieces\[i\].mr->lkey/pieces[0].mr->lkey/' 'softnic: .*lkey' 'protection error'
wrong gather/start-of-mr 's/pieces\[i\].data/pieces[i].mr->addr/' 'does not start where its MR'
wrong gather/inline 's/IBV_SEND_SIGNALED/& | IBV_SEND_INLINE/' 'IBV_SEND_INLINE copies the pieces'
wrong gather/empty-sge '/len_bytes == 0/,+1d' '^ok +the plain run' '^FAIL +the run with --check' \
	'\(empty-sge\)'

wrong datagram/length 's/wc->byte_len - sizeof\(\*grh\)/wc->byte_len/' 'byte_len also counts'
wrong datagram/offset 's/buffer \+ sizeof\(\*grh\)/buffer/' 'starts behind the 40 bytes'
wrong datagram/own-qp 's/wc->src_qp/wc->qp_num/' "completion's src_qp"
wrong datagram/leak '/ibv_destroy_ah/d' 'softnic: .*(AH|address handle)'

wrong stream/all-signaled 's/wr.wr_id % BATCH == 0/true/' '101 of 101 requests were signaled'
wrong stream/overflow '/posted - completed ==/,+1d' 'softnic: .*send queue is full'
wrong stream/one-write 's/^void stream_write.*/&{\
	struct ibv_sge sge = { (uintptr_t)stream->source->addr, stream->source->length, stream->source->lkey };\
	struct ibv_send_wr *refused, wr = { .sg_list = \&sge, .num_sge = 1, .send_flags = IBV_SEND_SIGNALED };\
	wr.wr.rdma.remote_addr = stream->remote_addr;\
	wr.wr.rdma.rkey = stream->rkey;\
	if (!ibv_post_send(side->qp, \&wr, \&refused)) await_completion(side->cq, IBV_WC_SUCCESS);\
	}\
	void unused(struct side *side, const struct stream *stream)/' 'requests is 1, not 101'
wrong stream/no-wait '/while \(completed </,+1d' 'before it had polled the completion'

wrong lookup/no-probing 's/if \(bucket.key == key\)/if (true)/' 'the value is wrong'
wrong lookup/no-wrap 's/\(index \+ 1\) % LOOKUP_BUCKETS/index + 1/' 'remote access error' \
	'starts at bucket 63'
wrong lookup/pointer 's/fetch\(side, table->rkey, value, /memcpy(value, (void *)/' \
	'in lookup_value' 'A remote address is not a pointer'
add_test lookup/send fails_by_packets lookup 's/^\tmemcpy\(to, .*/&\
	static int calls;\
	wr.opcode = IBV_WR_SEND;\
	if (!calls++ \&\& !ibv_post_send(side->qp, \&wr, \&refused))\
		await_completion(side->cq, IBV_WC_SUCCESS);/' \
	'does not allow: SEND' 'use only IBV_WR_RDMA_READ'

wrong ring/byte-order 's/(htonl|ntohl)//' 'use htonl'
wrong ring/no-count '/produced\+\+/d' 'count the messages in producer->produced'
wrong ring/spare-slot 's/^\t\tif \(seems_full\(producer\)/& || producer->produced - producer->consumed == 7/' \
	'use all RING_SLOTS slots'
wrong ring/overrun 's/== RING_SLOTS;/> RING_SLOTS;/' 'would overwrite a message' 'message 8'
wrong ring/no-new-receive '/ibv_post_recv/d' 'uses up a receive'
wrong ring/no-immediate 's/_WRITE_WITH_IMM/_WRITE/' 'does not allow: RDMA WRITE without immediate'

wrong lock/result-ignored 's/return held == expected/return true/' 'test all 64 bits of its result'
# Before each compare-and-swap that would take the lock, this waits until a READ finds it free.
READ_FIRST='s/^\tuint64_t held;/&\
	struct ibv_send_wr read = wr;\
	read.opcode = IBV_WR_RDMA_READ;\
	read.wr.rdma.rkey = lock->rkey;\
	for (held = !expected; held; held = *number_at(side, 0))\
		if (!ibv_post_send(side->qp, \&read, \&refused)) await_completion(side->cq, IBV_WC_SUCCESS);/'
wrong lock/trusts-a-read "$READ_FIRST; s/return held == expected/return !expected || held == expected/" \
	'returned while another client held the lock'
wrong lock/operands 's/compare_add = expected/compare_add = wanted/; s/swap = wanted/swap = expected/' \
	'compare_add is the value that the word must have'
# It reads the word and then writes it. Its results are right, because no rival comes in between.
add_test lock/no-atomics fails_by_packets lock 's/IBV_WR_ATOMIC_CMP_AND_SWP/IBV_WR_RDMA_READ/; /compare_add|\.swap/d
	s/wr\.atomic/wr.rdma/
	s/^\treturn held == expected/\
	wr.opcode = IBV_WR_RDMA_WRITE;\
	memcpy(side->buffer, \&wanted, sizeof(wanted));\
	if (held == expected \&\& !ibv_post_send(side->qp, \&wr, \&refused))\
		await_completion(side->cq, IBV_WC_SUCCESS);\
	&/' 'does not allow: RDMA WRITE' 'in one step'

wrong capture/blames-the-loss 's/^wrong: .*/wrong: 0x102/' '^FAIL +wrong' 'recovered from the first NAK'
wrong capture/blames-the-key 's/^cause: .*/cause: key/' '^ok +status' 'Which of its fields differs'

wrong capture/more-than-a-number 's/^lost: /&PSN /' '"PSN0x102" is not a number'

wrong echo/wr-calls 's/^\tstruct ibv_wc wc =/ibv_wr_start(ibv_qp_to_qp_ex(side->qp)); &/' \
	'not created for the ibv_wr_'
wrong echo/exits 's/^\tstruct ibv_wc wc =/exit(0); &/' 'called exit\(0\)'

waits_for_ever() {
	OPTIONS=(--time-limit 4)
	gets_hint gather '/IBV_SEND_SIGNALED/d' 'stopped after 4 s' 'lacks IBV_SEND_SIGNALED'
}
add_test gather/unsignaled waits_for_ever

## Other right answers

# is_accepted EXERCISE SCRIPT: the edited solution passes.
is_accepted() {
	need cc
	edit_solution "$1" "$2"
	check 0 check "$1"
}
add_test stream/inline is_accepted stream 's/^\s*require\(!ibv_post_send/wr.send_flags |= IBV_SEND_INLINE; &/'
add_test datagram/own-qkey is_accepted datagram 's/= DATAGRAM_QKEY/= 0x80000000/'
add_test lock/reads-first is_accepted lock "$READ_FIRST"

## The capture

answer() {
	softnic exercise capture --solution | sed -n "s/^$1: //p"
}

answers_fit_the_capture() {
	run copy softnic exercise capture
	run decode softnic decode --packets capture.pcap
	expect_match "PSN $(answer lost), sequence NAK" decode.out
	expect_match "remote-access NAK for PSN $(answer wrong), .* 0x103000, .*$(answer status)" decode.out
	expect_match "WRITE_FIRST +PSN 0x100, .* at $(answer address)," decode.out
	expect_equal "the number of keys" "$(grep -o 'R_Key 0x[0-9a-f]*' decode.out | sort -u | wc -l)" 1
	cp capture.pcap first.pcap
	run again softnic exercise capture
	cmp capture.pcap first.pcap
}
add_test capture/packets answers_fit_the_capture

## The student's surroundings

WINDOWS='1s/^/\xef\xbb\xbf/; s/$/\r/'

accepts_other_spellings() {
	edit_solution capture "/^#/d; /^$/d; s/0x102/258/; s/IBV_WC_REM/rem/; s/range/Range # why/; s/^lost/\xef\xbb\xbf&/; s/$/\r/"
	check 0 check capture
}
add_test capture/spellings accepts_other_spellings

works_from_a_moved_prefix() {
	need clang
	make -s -C "$BUILD" -o Makefile install DESTDIR="$PWD/staged" prefix=/opt/rdma >make.out
	mv staged/opt/rdma 'moved prefix'
	PATH="$PWD/moved prefix/bin:$PATH"
	mkdir -m 777 'my work'
	cd 'my work' || exit
	run capture softnic exercise capture
	run copy softnic exercise ring
	edit_solution ring "$WINDOWS"
	rm ring.h
	echo '#error The check must use its own header.' >common.h
	CC="clang $STRICT" SOFTNIC_PROFILE=efa SOFTNIC_FAULT=drop check 0 check ring
	expect_equal "the files" "$(find . -type f ! -name '*.out' ! -name '*.err' | sort | xargs)" \
		'./capture.pcap ./capture.txt ./common.h ./ring.c'
}
add_test installed works_from_a_moved_prefix

explains_what_cannot_be_built() {
	need cc iconv
	check 125 missing lock
	expect_explanation missing 'this folder has no lock.c'
	edit_solution lock 's/^\tuint64_t held;/\tuint64_t held/'
	check 1 syntax lock
	expect_match '^FAIL +the build' syntax.out
	expect_match 'lock\.c:[0-9]+:[0-9]+: error' syntax.out
	CC='cc -nostdinc' check 125 headers lock
	expect_explanation headers 'install the headers of libibverbs'
	softnic exercise lock --solution | iconv -t UTF-16 >lock.c
	check 125 wide lock
	expect_explanation wide 'saved as UTF-16'
}
add_test build-errors explains_what_cannot_be_built

keeps_the_last_run() {
	need cc
	edit_solution echo 's/wc.byte_len/1/'
	run_to_status 1 check env TMPDIR="$PWD" softnic exercise echo --check --keep
	run decode softnic decode softnic-exercise.*/capture.pcap
	expect_match '<- SEND, 1 packet, 1 byte' decode.out
	run_to_status 1 again sh -c "cd softnic-exercise.* && $(sed -n 's/^To repeat.*there: //p' check.out)"
	expect_match "but the reply's is 1;" again.err
	may_explain again
}
add_test keep keeps_the_last_run

has_no_process() {
	! grep -qsx "$1" /proc/[0-9]*/comm
}

# The student's program forks, ignores SIGTERM and prints without end.
cleans_up_when_interrupted() {
	need cc
	edit_solution lock "1i #include <signal.h>\n#include <unistd.h>
		s|^\twhile \(!swap_word.*|signal(SIGTERM, SIG_IGN); fork(); fopen(\"$PWD/started\", \"w\");\
		while (puts(\"trying\"))|"
	mkdir -m 777 scratch
	start check env TMPDIR="$PWD/scratch" softnic exercise lock --check --time-limit 50
	wait_until test -e started
	kill "${PIDS[check]}"
	finish check 143
	expect_equal "what the check left" "$(ls -A scratch)" ''
	wait_until has_no_process lock
	wait_until has_no_process softnic-daemon
}
add_test interrupted cleans_up_when_interrupted

refuses_wrong_arguments() {
	local number=0 arguments
	for arguments in 'nothing' '--check' 'echo ring' 'echo --check --solution' 'echo --keep' \
		'echo --check --time-limit 0' 'echo --check --time-limit' 'echo --chek'; do
		# shellcheck disable=SC2086 # several words
		run_to_status 125 "$((++number))" softnic exercise $arguments
		expect_explanation "$number" ''
	done
	[[ ! -e echo.c ]] || fail "a refused command copied the skeleton"
}
add_test arguments refuses_wrong_arguments
