# shellcheck shell=bash
# All of the libfabric provider's tests, and the Open MPI programs, on each profile. UCX on EFA.

# shellcheck source=tests/harness/shell/provider.sh
source "$SRCDIR/tests/harness/shell/provider.sh"
# shellcheck source=tests/harness/shell/conda.sh
source "$SRCDIR/tests/harness/shell/conda.sh"

prepare() {
	! command -v micromamba >/dev/null || fetch ucx-newest ucx
}

# whole_suite OPTION...: run the tests as an owner of hardware does, with the usual ulimit -l.
# The programs spend most of their time waiting out time limits, so they run side by side.
whole_suite() {
	local programs=("$STAGE"/build/tests/fabric/*_test) program
	need fi_info
	((${#programs[@]})) || skip "cmocka was not found by configure"
	for program in "${programs[@]}"; do
		start "${program##*/}" softnic run --memlock 8M "$@" -- \
			"$SRCDIR/tests/fabric/on-device" "$STAGE/build/lib/softnic" "$program"
	done
	for program in "${programs[@]##*/}"; do
		finish "$program"
		expect_match '^All 1 programs passed' "$program.out"
		may_explain "$program"
	done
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
	add_test "$profile/pingpong/msg" on_profile "$profile" on_veth pingpong msg 6m
	add_test "$profile/pingpong/dgram" on_profile "$profile" pingpong dgram 3k
	add_test "$profile/open-mpi/one-host" on_profile "$profile" mpi_on_one_host
	add_test "$profile/open-mpi/netpipe" on_profile "$profile" netpipe
	add_test "$profile/open-mpi/four-hosts" on_profile "$profile" mpi_on_four_hosts
done
TIME_LIMIT=180 add_test connectx5-ib/suite on_profile connectx5-ib whole_suite
TIME_LIMIT=180 add_test connectx5-ib/grh-required/suite on_profile connectx5-ib whole_suite --grh-required
TIME_LIMIT=180 add_test connectx5-ib/limited-pkey/suite on_profile connectx5-ib whole_suite --pkeys 0x7fff,0x8001
add_test connectx5-ib/pingpong/msg on_profile connectx5-ib pingpong msg 6m
for profile in connectx5 efa; do
	add_test "$profile/256-peers" fabric_cases memlock 'two_*' --profile "$profile" --memlock 8M
done
for profile in efa efa-no-rdma; do
	TIME_LIMIT=300 add_test "$profile/loss" on_profile "$profile" with_fabric_loss lossy_suite
done

# UCX waits for a resend after each early packet. With SRD's share of reordered requests, these
# 64 MiB would take over a minute.
ucx_over_efas_ud() {
	need_namespaces
	need_fetched ucx-newest
	# The programs run as a user who may be unable to reach the cache.
	mkdir ucx
	mount --bind "$CONDA_CACHE/ucx-newest" ucx
	OPTIONS+=(--profile efa)
	TCP_PORT=13337 pair env UCX_TLS=ud_verbs ucx/bin/ucx_perftest -t tag_bw -s 65536 -n 1024 -w 0
	expect_match '^Final: +1024 ' client.out
}
add_test efa/ucx-ud ucx_over_efas_ud
