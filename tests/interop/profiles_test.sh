# shellcheck shell=bash
# All of the libfabric provider's tests, and the Open MPI programs, on each profile.

# shellcheck source=tests/harness/shell/provider.sh
source "$SRCDIR/tests/harness/shell/provider.sh"

# Run the tests as an owner of hardware does.
whole_suite() {
	local programs=("$STAGE"/build/tests/fabric/*_test)
	need fi_info
	((${#programs[@]})) || skip "cmocka was not found by configure"
	run suite softnic run -- "$SRCDIR/tests/fabric/on-device" "$STAGE/build/lib/softnic" "${programs[@]}"
	expect_match "^All ${#programs[@]} programs passed" suite.out
	may_explain suite
}

# The datagram cases are left out, because nothing resends a lost datagram.
lossy_suite() {
	local programs=("$STAGE"/build/tests/fabric/*_test) program
	((${#programs[@]})) || skip "cmocka was not found by configure"
	for program in "${programs[@]}"; do
		run "${program##*/}" softnic run -- "$program" '!datagram*' '!slow*'
		may_explain "${program##*/}"
	done
}

TIME_LIMIT=180 add_test default/suite whole_suite
for profile in connectx5 efa efa-no-write efa-no-rdma; do
	TIME_LIMIT=180 add_test "$profile/suite" on_profile "$profile" whole_suite
	add_test "$profile/pingpong/rdm" on_profile "$profile" on_veth pingpong rdm 6m
	add_test "$profile/pingpong/dgram" on_profile "$profile" pingpong dgram 3k
	add_test "$profile/open-mpi/one-host" on_profile "$profile" mpi_on_one_host
	add_test "$profile/open-mpi/netpipe" on_profile "$profile" netpipe
	add_test "$profile/open-mpi/four-hosts" on_profile "$profile" mpi_on_four_hosts
done
for profile in efa efa-no-rdma; do
	TIME_LIMIT=300 add_test "$profile/loss" on_profile "$profile" with_fabric_loss lossy_suite
done
