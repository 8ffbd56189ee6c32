# shellcheck shell=bash
# Marks that a real network makes, without --network.

# counter NAME COUNTER: from the line that --verbose prints at the end.
counter() {
	grep '^softnic: counters:' "$1.err" | grep -oP " $2=\K[0-9]+" || echo 0
}

# marks_get_cnps TOOL GID-INDEX SENDER RECEIVER: a firewall marks every packet that has ECT(0).
# "ip6 ecn set ce" has no effect in some releases of nft, so that rule writes the version and the
# traffic class, 107, as bits.
marks_get_cnps() {
	need nft
	need_namespaces
	nft 'table inet marks { chain input { type filter hook input priority 0;
		udp dport 4791 ip ecn ect0 ip ecn set ce;
		udp dport 4791 ip6 ecn ect0 @nh,0,16 set 0x66b0; }; }'
	OPTIONS+=(--verbose)
	perftest "$1" 20 -x "$2" -s 16384 -m 1024 --tclass 106
	may_explain server client
	(($(counter "$4" np_ecn_marked_roce_packets) >= 20 * 16)) || fail "marks did not reach the $4"
	(($(counter "$4" np_cnp_sent) > 0)) || fail "the $4 sent no CNP"
	(($(counter "$3" rp_cnp_handled) > 0)) || fail "the $3 handled no CNP"
	expect_equal "the strays" "$(counter "$3" stray)" 0
}
add_test_per_io write/ipv4 marks_get_cnps ib_write_bw 0 client server
add_test_per_io write/ipv6 marks_get_cnps ib_write_bw 2 client server
add_test_per_io read marks_get_cnps ib_read_bw 0 server client
