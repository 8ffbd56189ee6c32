# shellcheck shell=bash
# The profiles, as the vendors' own software meets them.

# shellcheck source=tests/harness/shell/efa.sh
source "$SRCDIR/tests/harness/shell/efa.sh"
# shellcheck source=tests/harness/shell/manual.sh
source "$SRCDIR/tests/harness/shell/manual.sh"
# shellcheck source=tests/harness/shell/mpirun.sh
source "$SRCDIR/tests/harness/shell/mpirun.sh"

# with_profile NAME COMMAND...
with_profile() {
	OPTIONS+=(--profile "$1")
	"${@:2}"
}

# aws_pingpong ENDPOINT LAST-SIZE
aws_pingpong() {
	efa_pingpong -e "$1" -c -I 2 -S all
	expect_match "^$2 +2 +=2 " client.out
}
add_test aws/rdm/loopback with_profile efa aws_pingpong rdm 6m
add_test aws/rdm/veth with_profile efa on_veth aws_pingpong rdm 6m
add_test aws/rdm/no-rdma with_profile efa-no-rdma aws_pingpong rdm 6m
add_test aws/dgram/loopback with_profile efa aws_pingpong dgram 8k
add_test aws/dgram/veth with_profile efa on_veth aws_pingpong dgram 8k

# The manual's commands get efa-direct from libfabric 2.1 on.
aws_first_fabric() {
	need fi_pingpong
	sleep_until_listening 47592
	run_block
	expect_count 2 '^4k +10 +=10 ' block.out
}
add_block_test aws/rdm/first-fabric docs/profiles.md 'fi_pingpong -p efa' aws_first_fabric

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

aws_under_open_mpi() {
	need mpirun mpi-check
	need_namespaces
	export FI_EFA_ENABLE_SHM_TRANSFER=0 FI_EFA_USE_DEVICE_RDMA=1
	run job "${MPIRUN_OVER_LIBFABRIC[@]}" -x FI_PROVIDER=efa -n 4 softnic run --profile efa -- mpi-check
	expect_count 4 ': ok on 4 ranks$' job.out
}
add_test aws/open-mpi aws_under_open_mpi

aws_pyverbs() {
	/usr/bin/python3 -c 'import pyverbs' 2>/dev/null || skip "python3-pyverbs is not installed"
	[[ -d /usr/share/doc/rdma-core/tests ]] || skip "/usr/share/doc/rdma-core/tests is missing"
	run suite softnic run "${OPTIONS[@]}" -- pyverbs-suite --dev softnic0 --gid 0 test_efa
	expect_match '^[0-9]+ passed, 0 failed, 0 skipped' suite.out
	(($(grep -c 'pass$' suite.out) >= 16)) || fail "fewer than 16 tests ran"
	may_explain suite
}
add_test aws/pyverbs with_profile efa on_veth aws_pyverbs

# unportable CASE PROFILE OUTCOME EXPLANATION [OPTION]...
unportable() {
	run default softnic run -- unportable "$1"
	expect_equal "the outcome on our own device" "$(<default.out)" ok
	run profile softnic run --profile "$2" "${@:5}" -- unportable "$1"
	expect_equal "the outcome under $2" "$(<profile.out)" "$3"
	expect_match "^softnic: .*$4.* \[profile $2\]$" profile.err
	may_explain profile
}
add_unportable() { add_test "unportable/$1" unportable "$@"; }
add_unportable deep_queue connectx5 'Invalid argument' 'max_send_wr is 32768; .* limit is 8192'
add_unportable much_inline connectx5 'Invalid argument' 'max_inline_data is 1024; .* limit is 828'
add_unportable grow_srq connectx5 'Invalid argument' 'cannot resize an SRQ'
add_unportable rc efa 'Operation not supported' 'no QPs of type 2 \(RC\), only UD and SRD'
add_unportable srq efa 'Operation not supported' 'has no SRQs'
add_unportable four_sges efa 'Invalid argument' 'max_send_sge is 4; .* limit is 2'
add_unportable unsignaled efa 'Invalid argument' 'every request needs IBV_SEND_SIGNALED'
add_unportable order efa 'Out of order' 'overtakes wr_id [0-9]+, as the device keeps no order' \
	--verbose --efa-reorder 25%
add_unportable bind_address efa 'No such device' 'has no rdma_cm'
add_unportable remote_read efa-no-rdma 'Operation not supported' 'lacks IBV_ACCESS_REMOTE_READ'

# describes PROFILE PATTERN...
describes() {
	local pattern
	need ibv_devinfo
	run info softnic run --profile "$1" -- ibv_devinfo -v
	for pattern in "${@:2}"; do expect_match "^\s*$pattern" info.out; done
}
add_test devinfo/connectx5 describes connectx5 'vendor_id:\s+0x2534e' 'max_srq_wr:\s+32767' \
	'maximum available device memory:\s+131072'
add_test devinfo/efa describes efa 'vendor_id:\s+0x1d0f' 'vendor_part_id:\s+61346' \
	'transport:\s+unspecified' 'max_msg_sz:\s+0x22e0' 'gid_tbl_len:\s+1$' 'atomic_cap:\s+ATOMIC_NONE'

# libefa itself then answers, and it refuses a device that is not its own.
others_reach_libefa() {
	need fi_info
	run_to_status 61 info env LD_DEBUG=bindings softnic run -- fi_info -p efa
	expect_match "binding file .*libefa.* to .*libefa.* symbol .efadv_query_device" info.err
}
add_test efadv-is-forwarded others_reach_libefa

stock_tools_run() {
	need ibv_srq_pingpong
	PAIR=-srq pair ibv_srq_pingpong -g 0 -n 100
	PAIR=-write perftest ib_write_bw 1000 -x 0
	PAIR=-compare compare
}
add_test connectx5/stock-tools with_profile connectx5 stock_tools_run

ud_pingpong() {
	need ibv_ud_pingpong
	pair ibv_ud_pingpong -g 0 -c
	expect_match '^1000 iters' client.out
}
add_test efa/ud-pingpong with_profile efa ud_pingpong

srd_perftest() {
	perftest "$1" 1000 -x 0 -c SRD -s 8192
}
add_test efa/ib_send_bw with_profile efa srd_perftest ib_send_bw
add_test efa/ib_read_bw with_profile efa-no-write srd_perftest ib_read_bw

efa_and_roce_do_not_mix() {
	need ibv_ud_pingpong
	CLIENT_OPTIONS+=(--profile efa)
	start_server ibv_ud_pingpong -g 0
	start_client ibv_ud_pingpong -g 0
	wait_until grep -q . server.err
	expect_explanation server 'only one end has an EFA profile'
}
add_test efa/mixed efa_and_roce_do_not_mix

# EFA's driver gives the kernel no interface, so programs do not try rdma_cm on its address.
efa_has_no_netdev() {
	need rdma
	run link softnic run --profile efa -- rdma link show
	expect_match '^link softnic0/1 ' link.out
	expect_count 0 netdev link.out
	run sysfs softnic run --profile efa -- ls /sys/class/infiniband/softnic0/device/
	expect_match '^vendor$' sysfs.out
	expect_count 0 '^net$' sysfs.out
}
add_test efa/no-netdev efa_has_no_netdev

a_share_above_a_half_is_refused() {
	run_to_status 125 run softnic run --profile efa --efa-reorder 51 -- true
	expect_explanation run "it must be a percentage from 0 to 50"
}
add_test efa/bad-reorder a_share_above_a_half_is_refused

an_unknown_one_is_refused() {
	run_to_status 125 run softnic run --profile connectx9 -- true
	expect_explanation run "connectx9'; it must be default, connectx5, connectx5-ib, efa, efa-no-write or"
}
add_test unknown an_unknown_one_is_refused
