# shellcheck shell=bash
# The suites unit, verbs and fabric: the cmocka programs of the Makefile. tests/run counts the
# cases that it finds in cmocka.out.

# shellcheck source=tests/harness/shell/provider.sh
source "$SRCDIR/tests/harness/shell/provider.sh"

# cmocka COMMAND...: run a cmocka program, and fail unless it reports every case that it planned.
cmocka() {
	run cmocka env CMOCKA_MESSAGE_OUTPUT=TAP "$@"
	local planned
	planned=$(awk -F'[.][.]' '/^1[.][.][0-9]+$/ { sum += $2 } END { print sum + 0 }' cmocka.out)
	((planned > 0)) || fail "it has no cases"
	expect_count "$planned" '^(not )?ok [0-9]' cmocka.out
	# These programs misuse the device on purpose, and check its explanations themselves.
	may_explain cmocka
}

# programs_in VARIABLE: print that variable of the Makefile.
programs_in() {
	make -s -C "$BUILD" -o Makefile --eval "print-variable: ; @echo \$($1)" print-variable
}

programs=$(programs_in UNIT_TESTS)
[[ $programs ]] || PREFIX=unit add_test all skip "cmocka was not found by configure"
for program in $programs; do
	name=${program##*/}
	PREFIX=unit TIME_LIMIT=300 add_test "${name%_test}" cmocka "$STAGE/build/$program"
done

programs=$(programs_in VERBS_TESTS)
for program in $programs; do
	name=${program##*/}
	launcher=(softnic run --)
	[[ $name != @(side_effects|realtime)_test ]] || launcher=("${PRELOADED[@]}")
	for io in "${BACK_ENDS[@]}" shm; do
		PREFIX=verbs TIME_LIMIT=120 add_test "${name%_test}/$io" \
			with_io "$io" cmocka "${launcher[@]}" "$STAGE/build/$program"
	done
done

# with_realtime_privilege COMMAND...: programs may use real-time priorities.
with_realtime_privilege() {
	chrt --fifo 99 true || skip "real-time priorities are refused"
	# Two such programs at once would take both cores of a small machine from each other's NIC.
	exec {turn}<"$STAGE/build/tests/verbs/realtime_test"
	flock "$turn"
	((EUID)) || as_user=("${as_user[@]/caps=-all/caps=-all,+sys_nice}")
	"$@"
}
[[ ! $programs ]] || PREFIX=verbs add_test_per_link realtime \
	with_realtime_privilege cmocka softnic run -- "$STAGE/build/tests/verbs/realtime_test"

# out_of_order COMMAND...: run a cmocka program with its completions reversed. The provider's
# protocol must not depend on RC's order.
out_of_order() {
	cmocka env "LD_PRELOAD=$STAGE/build/tests/harness/tools/.libs/reversed-cq.so" "$@"
	[[ -e reversed ]] || fail "no packet passed another"
}

# The cases named slow* wait out a time limit, and are left to tests/interop/profiles_test.sh.
programs=$(programs_in FABRIC_TESTS)
for program in $programs; do
	name=${program##*/}
	fabric=(cmocka softnic run -- "$STAGE/build/$program" '!slow*')
	PREFIX=fabric add_test "${name%_test}/rdma" "${fabric[@]}"
	[[ $name == @(failures|limits|messages|rma)_test ]] || continue
	PREFIX=fabric add_test "${name%_test}/copies" cmocka env FI_SOFTNIC_RDMA=0 "${fabric[@]:1}"
	PREFIX=fabric TIME_LIMIT=180 add_test "${name%_test}/loss" with_fabric_loss "${fabric[@]}" '!datagram*'
done
[[ ! $programs ]] || PREFIX=fabric add_test messages/reordered out_of_order \
	env FI_SOFTNIC_RDMA=0 softnic run -- "$STAGE/build/tests/fabric/messages_test"
[[ ! $programs ]] || PREFIX=fabric add_test strict-hints cmocka env FI_SOFTNIC_STRICT_HINTS=1 \
	softnic run -- "$STAGE/build/tests/fabric/rma_test" '*strict*'

# A sample of what tests/interop/profiles_test.sh runs in full.
fabric_on() { # PROFILE PROGRAM
	[[ ! $programs ]] || PREFIX=fabric add_test "$2/$1" \
		cmocka softnic run --profile "$1" -- "$STAGE/build/tests/fabric/$2_test" '!slow*'
}
fabric_on efa connected
fabric_on efa internals
fabric_on efa limits
fabric_on efa memory
fabric_on efa messages
fabric_on efa outage
fabric_on efa passive
fabric_on efa-no-rdma rma
fabric_on connectx5 messages

# The first large message is read by RDMA, whichever hello it overtakes.
for nth in ${programs:+1 2 3 4}; do
	PREFIX=fabric add_test "memory/late-hello/$nth" cmocka softnic run --profile efa \
		--fault "delay=20ms,nth=$nth" -- "$STAGE/build/tests/fabric/memory_test" '*mapped_anew'
done

# An endpoint that closes must keep its QP until the peer's late answer has arrived.
late_closing_hello() {
	cmocka softnic run --profile efa --fault delay=170ms,opcode=send -- \
		"$STAGE/build/tests/fabric/memory_test" 'unmatched*'
	expect_count 0 REM_INV_RD_REQ_ERR cmocka.err
}
[[ ! $programs ]] || PREFIX=fabric add_test memory/late-closing-hello late_closing_hello
