# shellcheck shell=bash
# Load alone must cause no failure. tests/stress/load_test.sh has the larger sizes.

# shellcheck source=tests/harness/shell/load.sh
source "$SRCDIR/tests/harness/shell/load.sh"

add_test_per_io all-to-all/rc with_small_buffers all_to_all 40 rc
add_test all-to-all/rc/shm with_io shm with_small_buffers all_to_all_by_rings 40
add_test all-to-all/stopped-receiver with_io shm all_to_all_by_rings 36 first
add_test_per_link all-to-all/uc with_small_buffers all_to_all 40 uc
add_test_per_link disconnects/killed with_small_buffers disconnects 2000 KILL 137
add_test disconnects/destroyed with_small_buffers disconnects 2000 USR1 0

# If the packets that a firewall drops stayed in the receiver's backlog, the sender would soon wait
# for room, and then send the rest through the daemon.
lost_datagrams_leave_no_backlog() {
	local program=(ib_write_bw -F -x 0 -c UC -s 4096 -n 4000)
	need nft ib_write_bw
	need_namespaces
	nft 'add table inet loss
		add chain inet loss input { type filter hook input priority 0; }
		add rule inet loss input udp dport 4791 counter drop'
	pair "${program[@]}"
	nft list table inet loss >rules.out
	(($(grep -Po 'bytes \K[0-9]+' rules.out) > 4096 * 4000)) || fail "$(<rules.out)"
}
add_test_per_io lost-datagrams lost_datagrams_leave_no_backlog
