# shellcheck shell=bash
# Multicast, with the stock mckey. Its sender waits 3 s for the others to join.

# mckey_pair GROUP RECEIVER_ADDRESS SENDER_ADDRESS: the sender's own host has a receiver too.
mckey_pair() {
	local name mckey=(softnic run "${OPTIONS[@]}" -- mckey -m "$1" -C 20)
	need mckey
	start receiver "${mckey[@]}" -b "$2"
	on_peer start neighbour "${mckey[@]}" -b "$3"
	on_peer run sender "${mckey[@]}" -b "$3" -s
	for name in receiver neighbour; do
		finish $name
		expect_match '^data transfers complete' $name.out
	done
}
TIME_LIMIT=20 add_test_per_io mckey/loopback mckey_pair 239.1.2.3 127.0.0.1 127.0.0.1
TIME_LIMIT=20 add_test_per_io mckey/veth on_veth mckey_pair 239.1.2.3 198.51.100.1 198.51.100.2
TIME_LIMIT=20 add_test mckey/ipv6 on_veth mckey_pair ff0e::123 2001:db8::1 2001:db8::2

packets_from_the_peer() {
	nft list counter netdev watch roce | awk '$1 == "packets" { print $2 }'
}

stays_on_the_host() {
	need mckey nft
	make_peer
	on_both_hosts ip route add default dev veth0
	nft -f - <<-RULES
		table netdev watch {
			counter roce {}
			chain in {
				type filter hook ingress device veth0 priority 0
				udp dport 4791 counter name roce
			}
		}
	RULES
	on_peer start receiver softnic run -- mckey -m 239.1.2.3 -b 198.51.100.2
	on_peer run sender softnic run -- mckey -m 239.1.2.3 -b 198.51.100.2 -s
	finish receiver
	expect_equal "the number of packets that left the host" "$(packets_from_the_peer)" 0
}
TIME_LIMIT=20 add_test without-netdev stays_on_the_host
