# shellcheck shell=bash
# What cannot work gets one line that says what to do, and the device is private by default.

# shellcheck source=tests/harness/shell/hosts.sh
source "$SRCDIR/tests/harness/shell/hosts.sh"

port_is_refused() {
	run_to_status 1 program softnic run "${OPTIONS[@]}" "$@" -- ibv_rc_pingpong -g 0
	expect_explanation program 'UDP port 4791 is taken.*other --port'
}
add_test taken-port/port with_port_taken port_is_refused --port 4791
add_test taken-port/netdev on_veth with_port_taken port_is_refused
add_test taken-port/private-port with_port_taken compare -s 64K --only send,read,ud

# refused PATTERN COMMAND...
refused() {
	run_to_status 125 softnic "${@:2}"
	expect_explanation softnic "$1"
	expect_count 1 '' softnic.err
	[[ ! -e ran && ! -s softnic.out ]] || fail "it went on all the same"
}

while IFS='|' read -r name words pattern; do
	# shellcheck disable=SC2086 # several words
	add_test "option/$name" refused "$pattern" softnic run $words -- touch ran
done <<'TABLE'
unknown-interface|--netdev nosuch0|no interface 'nosuch0'; give one of lo, .*or auto
long-interface|--netdev 0123456789abcdef|up to 15 characters
port-zero|--port 0|--port is '0'; it must be a number from 1 to 65535
port-too-high|--port 65536|--port is '65536'
port-not-a-number|--port 12x|--port is '12x'
io|--io epoll|--io is 'epoll'; it must be auto, uring or sockets
link|--link tcp|--link is 'tcp'; it must be
pcap-folder|--pcap missing/a.pcap|--pcap: cannot write .*missing/a.pcap
pcap-stdout|--pcap -|--pcap needs a file
snaplen-too-short|--pcap a.pcap --snaplen 127|--snaplen is '127'; it must be a number of bytes from 128, which the headers need
snaplen-negative|--pcap a.pcap --snaplen -200|--snaplen is '-200'
snaplen-not-a-number|--pcap a.pcap --snaplen 200x|--snaplen is '200x'
snaplen-alone|--snaplen 128|--snaplen .* is for a capture; add --pcap FILE
pcap-limit-too-small|--pcap a.pcap --pcap-limit 100|--pcap-limit is '100'; it must be .*at least 8K
pcap-limit-unit|--pcap a.pcap --pcap-limit 1MB|--pcap-limit is '1MB'
pcap-limit-alone|--pcap-limit 1M|--pcap-limit .* is for a capture; add --pcap FILE
log-folder|--log missing/a.log|--log: cannot write missing/a.log
unknown|--frobnicate|does not take --frobnicate
TABLE
add_test option/no-value refused '--port needs a value' softnic run --port
add_test option/variable refused "SOFTNIC_IO is 'epoll'" env SOFTNIC_IO=epoll softnic run touch ran
add_test no-program refused 'needs a program' softnic run
add_test no-such-subcommand refused "no subcommand 'touch'" softnic touch ran

# unsupported_rdma_core FILE SED-SCRIPT PATTERN: run on an edited copy of libibverbs.
unsupported_rdma_core() {
	local library
	need ibv_devinfo
	library=$(ldd "$(command -v ibv_devinfo)" | awk '$1 == "libibverbs.so.1" { print $3 }')
	sed "$2" "$library" >"$1"
	ln -s "$1" libibverbs.so.1
	run_to_status 255 program env LD_LIBRARY_PATH="$PWD" softnic run -- ibv_devinfo -d softnic0
	expect_explanation program "$3.* is not supported.*use rdma-core [0-9]+ to [0-9]+"
}
add_test rdma-core/old-release unsupported_rdma_core libibverbs.so.1.8.28.0 '' 'release 28'
add_test rdma-core/no-abi unsupported_rdma_core libibverbs.so.1.14.99.0 \
	's/verbs_register_driver_[0-9][0-9]/verbs_register_driver_99/g' 'release 99'

# The server sets up its QP first, and so is the one to fail.
remote_peer_needs_netdev() {
	make_peer
	CLIENT_OPTIONS+=(--netdev veth0)
	start_server ibv_rc_pingpong -g 0
	start_client ibv_rc_pingpong -g 0
	finish server 1
	expect_explanation server '198.51.100.2 is not an address of this host.*--netdev'
}
add_test remote-peer-needs-netdev remote_peer_needs_netdev

# The same datagram is sent twice to a waiting QP: from the peer, and then from this host, where it
# counts as malformed. That shows that only its origin kept the first from being parsed.
other_hosts_are_shut_out() {
	local qpn datagram
	make_peer
	SERVER_OPTIONS+=(--verbose)
	start_server stdbuf -oL ibv_ud_pingpong -g 0 -n 1 -s 64
	qpn=$(grep -oP 'local address:.* QPN 0x\K[0-9a-f]{6}' server.out)
	datagram="\\x64\\x00\\xff\\xff\\x00\\x${qpn:0:2}\\x${qpn:2:2}\\x${qpn:4:2}"
	printf %b "$datagram" >datagram
	on_peer run outsider bash -c 'cat datagram >/dev/udp/198.51.100.1/4791'
	run insider bash -c 'cat datagram >/dev/udp/127.0.0.1/4791'
	run client softnic run -- ibv_ud_pingpong -g 0 -n 1 -s 64 127.0.0.1
	finish server
	expect_count 1 '^softnic: dropped a packet from 198.51.100.2: .*--netdev' server.err
	expect_match '^softnic: counters:.* malformed=1 .*foreign=1\b' server.err
	may_explain server
}
add_test_per_io other-hosts-are-shut-out other_hosts_are_shut_out
