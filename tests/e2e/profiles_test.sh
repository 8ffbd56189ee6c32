# shellcheck shell=bash
# The profiles, as the vendors' own software meets them.

# with_profile NAME COMMAND...
with_profile() {
	OPTIONS+=(--profile "$1")
	"${@:2}"
}

# aws_pingpong ENDPOINT LAST-SIZE: libfabric's efa provider, without its shared-memory shortcut.
aws_pingpong() {
	need fi_pingpong
	export FI_EFA_ENABLE_SHM_TRANSFER=0
	TCP_PORT=47592 pair fi_pingpong -p efa -e "$1" -c -I 2 -S all
	expect_match "^$2 +2 +=2 " client.out
}
add_test aws/rdm/loopback with_profile efa aws_pingpong rdm 6m
add_test aws/rdm/veth with_profile efa on_veth aws_pingpong rdm 6m
add_test aws/rdm/no-rdma with_profile efa-no-rdma aws_pingpong rdm 6m
add_test aws/dgram/loopback with_profile efa aws_pingpong dgram 8k
add_test aws/dgram/veth with_profile efa on_veth aws_pingpong dgram 8k

# The provider reads large messages only when it is told to.
with_aws_reads() {
	export FI_EFA_USE_DEVICE_RDMA=1
	OPTIONS+=(--pcap out.pcap)
	"$@"
	need tshark
	tshark -r out.pcap -Y 'infiniband.bth.opcode == 0xcc' >reads.out
	[[ -s reads.out ]] || fail "no READ was captured"
}
add_test aws/rdm/reads with_profile efa with_aws_reads aws_pingpong rdm 6m

aws_pyverbs() {
	/usr/bin/python3 -c 'import pyverbs' 2>/dev/null || skip "python3-pyverbs is not installed"
	[[ -d /usr/share/doc/rdma-core/tests ]] || skip "/usr/share/doc/rdma-core/tests is missing"
	run suite softnic run "${OPTIONS[@]}" -- pyverbs-suite --dev softnic0 --gid 0 test_efa
	expect_match '^[0-9]+ passed, 0 failed, 0 skipped' suite.out
	(($(grep -c 'pass$' suite.out) >= 16)) || fail "fewer than 16 tests ran"
	may_explain suite
}
add_test aws/pyverbs with_profile efa on_veth aws_pyverbs
