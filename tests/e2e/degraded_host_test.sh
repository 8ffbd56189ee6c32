# shellcheck shell=bash
# Small socket buffers, packet loss and a refused io_uring may slow a program, but not fail it.

# shellcheck source=tests/harness/shell/hosts.sh
source "$SRCDIR/tests/harness/shell/hosts.sh"

add_test_per_io small-buffers/compare with_small_buffers \
	compare --only send,write,read,pipeline,reads,duplex,many-qps,ud-burst
add_test_per_io small-buffers/compare-veth on_veth with_small_buffers \
	compare --only send,write,read,reads,duplex
for tool in ib_{write,read}_bw; do
	add_test_per_io "small-buffers/$tool" with_small_buffers perftest "$tool" 50 -s 1048576
done

# Without offload, the rule sees single packets rather than batches.
with_loss() {
	need nft ethtool
	on_both_hosts ethtool -K veth0 tx-udp-segmentation off
	on_both_hosts nft 'add table inet loss
		add chain inet loss input { type filter hook input priority 0; }
		add rule inet loss input udp dport 4791 numgen random mod 100 == 0 counter drop'
	"$@"
	nft list table inet loss >rules.out
	expect_match 'counter packets [1-9]' rules.out
}
add_test_per_io loss/compare on_veth with_loss \
	compare -s 256K --only send,write-imm,read,atomics,fence,pipeline,reads,duplex
add_test_per_io loss/ib_write_bw on_veth with_loss perftest ib_write_bw 100

falls_back_and_says_so() {
	need_part liburing
	CLIENT_OPTIONS+=(--verbose)
	compare -s 4K --only send
	expect_count 1 '^softnic: io_uring is refused .*plain sockets are used' client.err
	may_explain client
}

uring_is_refused() {
	need_part liburing
	run_to_status 1 program softnic run --io uring -- ibv_rc_pingpong -g 0
	expect_explanation program 'refuses io_uring.*use --io auto or --io sockets'
}

add_test no-io-uring/auto-is-silent without_io_uring compare -s 64K --only send,write,read,ud
add_test no-io-uring/verbose-says-so without_io_uring falls_back_and_says_so
add_test no-io-uring/uring-is-refused without_io_uring uring_is_refused
