# shellcheck shell=bash
# The preload changes the result of no call that does not concern RDMA.

libc_calls=$STAGE/build/tests/e2e/programs/libc-calls

# same_results [device]
same_results() {
	[[ -x $libc_calls ]] || skip "cmocka was not found by configure"
	run plain "$libc_calls"
	expect_match '^end$' plain.out
	expect_match '^stack_bytes_of.* = 1,' plain.out
	run preloaded softnic run --verbose --log softnic.log --pcap calls.pcap -- "$libc_calls" "$@"
	mv plain.out plain.txt
	mv preloaded.out preloaded.txt
	diff -U 1 -F '^[a-z]*: ' plain.txt preloaded.txt || fail "the preload changed a result"
}
add_test same-results/no-device same_results
add_test_per_link same-results/device same_results device
