# shellcheck shell=bash
# Several devices: --devices, a list for --netdev, and what each device may reach.

# shellcheck source=tests/harness/shell/counters.sh
source "$SRCDIR/tests/harness/shell/counters.sh"

# A second host, joined to this one by two rails. Rail 0 is veth0. Rail 1 is veth1, on which this
# host is 203.0.113.1 and 2001:db8:1::1, and the peer's addresses end in 2.
make_two_rails() {
	make_peer
	ip link add veth1 mtu 9000 type veth peer name veth1 mtu 9000 netns "$!"
	set_up_rail_1 1 | ip -batch -
	set_up_rail_1 2 | on_peer_host ip -batch -
	wait_until is_rail_1_up
	wait_until is_rail_1_up on_peer_host
}

set_up_rail_1() {
	printf '%s\n' "address add 203.0.113.$1/24 dev veth1" \
		"address add 2001:db8:1::$1/64 dev veth1 nodad" "link set veth1 up"
}

on_peer_host() {
	# shellcheck disable=SC2154 # from lib.sh
	"${enter_peer[@]}" "$@"
}

is_rail_1_up() {
	[[ $("$@" ip -o link show veth1) == *'state UP'* ]]
}

# device_counter DEVICE FILE
device_counter() {
	PORT_SYSFS=/sys/class/infiniband/$1/ports/1 counter "$2"
}

# start_rping ARGUMENT...: a server under SERVER_OPTIONS, which has begun to listen.
start_rping() {
	need rping
	start server softnic run "${OPTIONS[@]}" "${SERVER_OPTIONS[@]}" -- rping -s -C 2 "$@"
	wait_until is_rping_listening
}

is_rping_listening() {
	"${as_user[@]}" softnic status | grep -q LISTENING
}

lists_each_device() {
	need ibv_devices
	run two softnic run --devices 2 -- ibv_devices
	expect_equal "the list" "$(grep -o 'softnic.' two.out | xargs)" 'softnic0 softnic1'
	run eight env SOFTNIC_DEVICES=8 softnic run -- ibv_devices
	expect_equal "the number of GUIDs" "$(awk '/softnic/ { print $2 }' eight.out | sort -u | wc -l)" 8
	run sysfs softnic run --devices 2 -- sh -c 'cat /sys/class/infiniband_verbs/*/ibdev \
		/sys/class/infiniband/softnic1/ports/1/gids/0'
	expect_equal "sysfs" "$(xargs <sysfs.out)" \
		'softnic0 softnic1 0000:0000:0000:0000:0000:ffff:7f00:0002'
}
add_test listing lists_each_device

# refuses PATTERN OPTION...
refuses() {
	local name=refusal${#PIDS[@]}
	run_to_status 125 "$name" softnic run "${@:2}" -- true
	expect_explanation "$name" "$1"
}

refuses_bad_options() {
	make_two_rails
	refuses 'a number from 1 to 8' --devices 0
	refuses 'a number from 1 to 8' --devices 9
	refuses 'up to 8 names with commas' --netdev veth0,
	refuses 'up to 8 names with commas' --netdev a,b,c,d,e,f,g,h --netdev i
	refuses 'names veth0 twice' --netdev veth0 --netdev veth1,veth0
	refuses "no interface 'veth2'" --netdev veth0,veth2
	refuses '--devices is 3, .* names 2' --devices 3 --netdev veth0,veth1
}
add_test bad-options refuses_bad_options

pingpong_between_devices() {
	need ibv_rc_pingpong
	OPTIONS+=(--devices 2 --pcap both.pcap)
	start_server ibv_rc_pingpong -d softnic0 -g 0 -c -n 100
	start_client ibv_rc_pingpong -d softnic1 -g 0 -c -n 100
	finish_pair
	expect_match 'local address: .* GID ::ffff:127.0.0.2' client.out
	expect_match '^100 iters' client.out
	run decode softnic decode both.pcap
	expect_match '127.0.0.2' decode.out
}
add_test_per_link pingpong pingpong_between_devices

status_has_an_entry_for_each_device() {
	need jq
	OPTIONS+=(--devices 2)
	start_rping
	run json softnic status --json
	expect_equal "the listeners" \
		"$(jq -r '.processes[] | "\(.pid) \(.device) \(.cm_ids[].local.address)"' json.out | xargs)" \
		"${PIDS[server]} softnic0 0.0.0.0 ${PIDS[server]} softnic1 127.0.0.2"
	run text softnic status
	expect_match '^  device +softnic1, profile default' text.out
}
add_test status status_has_an_entry_for_each_device

a_client_with_one_device_reaches_the_second() {
	SERVER_OPTIONS+=(--devices 2)
	start_rping -a 127.0.0.2
	run client softnic run -- rping -c -C 2 -V -a 127.0.0.2
	finish server
}
add_test fewer-devices a_client_with_one_device_reaches_the_second

a_new_daemon_takes_every_device_back() {
	OPTIONS+=(--devices 2)
	start_rping
	kill -KILL "$(daemons)"
	run client softnic run "${OPTIONS[@]}" -- rping -c -C 2 -V -a 127.0.0.2
	finish server
}
add_test killed-daemon a_new_daemon_takes_every_device_back

ucx_spreads_a_transfer() {
	local device total_bytes=$((50 << 20))
	need ucx_perftest
	"$@"
	hold_device
	TCP_PORT=13337 pair sh -c 'exec "$@" </dev/ptmx' - env UCX_TLS=rc_verbs,ud_verbs \
		UCX_FENCE_MODE=weak UCX_WARN_UNUSED_ENV_VARS=n ucx_perftest -t tag_bw -s $((1 << 20)) -n 50 -w 0
	expect_match '^Final: +50 ' client.out
	for device in softnic0 softnic1; do
		(($(device_counter $device hw_counters/received_bytes) > total_bytes / 4)) ||
			fail "$device received $(device_counter $device hw_counters/received_bytes) bytes"
	done
}
on_two_loopback_devices() { OPTIONS+=(--devices 2); }
on_two_rails() { make_two_rails && OPTIONS+=(--netdev veth0 --netdev veth1); }
add_test ucx/loopback ucx_spreads_a_transfer on_two_loopback_devices
add_test ucx/rails ucx_spreads_a_transfer on_two_rails

each_device_has_only_its_own_interface() {
	need ibv_devinfo
	on_two_rails
	run first softnic run "${OPTIONS[@]}" -- ibv_devinfo -v -d softnic0
	run second softnic run "${OPTIONS[@]}" -- ibv_devinfo -v -d softnic1
	expect_match 'GID\[ +0\]:.*198.51.100.1,' first.out
	expect_match 'active_mtu:\s+1024' first.out
	expect_count 0 '203.0.113|2001:db8:1:' first.out
	expect_match 'GID\[ +0\]:.*203.0.113.1,' second.out
	expect_match 'active_mtu:\s+4096' second.out
	expect_count 0 '198.51.100|2001:db8::|127.0.0' second.out
}
add_test gids each_device_has_only_its_own_interface

# cutting_a_rail_fails_only_that_rail RAIL ADDRESS-ON-RAIL-0 ADDRESS-ON-RAIL-1
cutting_a_rail_fails_only_that_rail() {
	on_two_rails
	OPTIONS+=(--min-timeout 0)
	start server softnic run "${OPTIONS[@]}" -- two-rails
	wait_until grep -q listening server.out
	on_peer start client softnic run "${OPTIONS[@]}" -- two-rails "$2" "$3"
	wait_until grep -q 'both rails carry data' client.out
	ip link set "veth$1" down
	finish client
	expect_equal "the server's devices" "$(grep -o 'softnic.' server.out | xargs)" 'softnic0 softnic1'
	expect_equal "what the client saw" "$(<client.out)" "$2 by softnic0
$3 by softnic1
both rails carry data
softnic$1 failed: transport retry counter exceeded
softnic$((1 - $1)) goes on"
	expect_match "^softnic: softnic$1: .*IBV_WC_RETRY_EXC_ERR" client.err
	expect_count 0 "^softnic: softnic$((1 - $1)):" client.err
	may_explain server client
}
add_test cut/rail-0 cutting_a_rail_fails_only_that_rail 0 198.51.100.1 203.0.113.1
add_test cut/rail-1 cutting_a_rail_fails_only_that_rail 1 198.51.100.1 203.0.113.1
add_test cut/ipv6 cutting_a_rail_fails_only_that_rail 1 2001:db8::1 2001:db8:1::1

# rail_0_does_not_reach_rail_1 GID-INDEX: the client's device is on rail 0 and the server's on rail 1.
rail_0_does_not_reach_rail_1() {
	need ibv_rc_pingpong
	make_two_rails
	OPTIONS+=(--min-timeout 0) SERVER_OPTIONS+=(--netdev veth1) CLIENT_OPTIONS+=(--netdev veth0)
	start_server ibv_rc_pingpong -g "$1"
	start_client ibv_rc_pingpong -g "$1"
	finish client 1
	expect_match 'transport retry counter exceeded' client.err
	expect_equal "what the server's device took in" "$(counter counters/port_rcv_packets)" 0
	may_explain server client
}
add_test crossing/ipv4 rail_0_does_not_reach_rail_1 0
add_test crossing/ipv6 rail_0_does_not_reach_rail_1 2

rdma_cm_explains_an_address_without_a_device() {
	make_two_rails
	OPTIONS+=(--netdev veth0)
	run_to_status 255 bound softnic run "${OPTIONS[@]}" -- rping -s -a 203.0.113.1
	expect_explanation bound '203.0.113.1 is an address of this host, but no softnic device owns it'
	start_rping
	on_peer run_to_status 255 routed softnic run "${OPTIONS[@]}" -- rping -c -a 203.0.113.1
	expect_explanation routed 'the route to 203.0.113.1 leaves from 203.0.113.2, which no softnic device'
	on_peer run_to_status 255 forced softnic run "${OPTIONS[@]}" -- \
		rping -c -I 198.51.100.2 -a 203.0.113.1
	expect_explanation forced 'no device of the peer owns that address'
	expect_explanation server 'it was sent to 203.0.113.1, which no device of this listener owns'
}
add_test unowned-address rdma_cm_explains_an_address_without_a_device

a_loopback_source_leaves_the_device_to_the_destination() {
	on_two_rails
	start_rping -a 203.0.113.1
	run client softnic run "${OPTIONS[@]}" -- rping -c -C 2 -V -I 127.0.0.1 -a 203.0.113.1
	finish server
}
add_test loopback-source a_loopback_source_leaves_the_device_to_the_destination

the_daemon_disconnects_a_killed_process_over_ipv6() {
	need rping
	on_two_rails
	start server softnic run "${OPTIONS[@]}" -- rping -s -a ::
	wait_until is_rping_listening
	on_peer start client softnic run "${OPTIONS[@]}" -- stdbuf -oL rping -c -v -a 2001:db8:1::1
	wait_until grep -q 'ping data' client.out
	kill -KILL "${PIDS[client]}"
	wait_until grep -q 'DISCONNECT EVENT' server.err
	may_explain server
}
add_test killed-ipv6-peer the_daemon_disconnects_a_killed_process_over_ipv6

a_new_process_uses_the_rail_that_is_left() {
	need ibv_rc_pingpong ibv_devinfo
	on_two_rails
	ip link set veth1 down
	pair ibv_rc_pingpong -d softnic0 -g 0 -n 10
	run info softnic run "${OPTIONS[@]}" -- ibv_devinfo
	expect_equal "the states" "$(grep -o 'PORT_[A-Z]*' info.out | xargs)" 'PORT_ACTIVE PORT_DOWN'
}
add_test cut/new-process a_new_process_uses_the_rail_that_is_left

# libfabric binds an id to each of the host's addresses, and closes the device in between.
probing_an_interface_without_a_device_is_silent() {
	need fi_info
	make_two_rails
	run first softnic run --netdev veth0 -- fi_info -p verbs
	run second softnic run --netdev veth1 -- fi_info -p verbs
	expect_match 'domain: softnic0' second.out
}
add_test libfabric-probe probing_an_interface_without_a_device_is_silent

a_link_local_scope_needs_a_device() {
	need rping
	make_two_rails
	run_to_status 255 client softnic run --netdev veth0 -- rping -c -a fe80::1%veth1
	expect_explanation client 'the scope of fe80::1 is interface number [0-9]+, which has no softnic'
}
add_test link-local-scope a_link_local_scope_needs_a_device

a_client_with_two_devices_reaches_a_server_with_one() {
	start_rping -a 127.0.0.2
	run client softnic run --devices 2 -- rping -c -C 2 -V -a 127.0.0.2
	finish server
}
add_test more-devices a_client_with_two_devices_reaches_a_server_with_one

netdev_replaces_an_inherited_number() {
	need ibv_devices
	make_peer
	run list env SOFTNIC_DEVICES=2 softnic run --netdev veth0 -- ibv_devices
	expect_count 1 softnic list.out
}
add_test inherited-number netdev_replaces_an_inherited_number

a_request_by_the_wrong_rail_is_rejected() {
	on_two_rails
	start_rping -a 198.51.100.1
	on_peer run_to_status 255 client softnic run "${OPTIONS[@]}" -- rping -c -a 203.0.113.1
	expect_explanation client 'no rdma_cm id .* listens at 203.0.113.1'
}
add_test wrong-rail a_request_by_the_wrong_rail_is_rejected

has_dropped_at_port() {
	(($(device_counter "$1" hw_counters/port_down_drops)))
}

the_address_of_a_down_rail_stays_on_the_host() {
	on_two_rails
	ip link set veth1 down
	start_rping -a 203.0.113.1
	start client softnic run "${OPTIONS[@]}" -- rping -c -C 2 -V -I 198.51.100.1 -a 203.0.113.1
	# A port that is down takes no packet, even from its own host.
	wait_until has_dropped_at_port softnic1
	ip link set veth1 up
	finish client
	finish server
}
add_test cut/own-address the_address_of_a_down_rail_stays_on_the_host

a_down_rail_without_an_address_is_listed() {
	need ibv_rc_pingpong ibv_devinfo
	make_two_rails
	OPTIONS+=(--netdev 'veth1,veth0')
	ip link set veth1 down
	ip address flush dev veth1
	pair ibv_rc_pingpong -d softnic1 -g 0 -n 10
	run info softnic run "${OPTIONS[@]}" -- ibv_devinfo -v
	expect_equal "the states" "$(grep -Eo 'PORT_(DOWN|ACTIVE) ' info.out | xargs)" 'PORT_DOWN PORT_ACTIVE'
}
add_test cut/no-address a_down_rail_without_an_address_is_listed

# VLANs of one port have the same link-local address. The argument is the rail to connect by.
a_wildcard_tells_equal_link_local_addresses_apart() {
	on_two_rails
	ip address add fe80::1/64 dev veth0 nodad
	ip address add fe80::1/64 dev veth1 nodad
	on_peer_host ip address add fe80::2/64 dev "$1" nodad
	start_rping -a ::
	on_peer run client softnic run "${OPTIONS[@]}" -- rping -c -C 2 -V -I "fe80::2%$1" -a "fe80::1%$1"
	finish server
}
add_test same-link-local/rail-0 a_wildcard_tells_equal_link_local_addresses_apart veth0
add_test same-link-local/rail-1 a_wildcard_tells_equal_link_local_addresses_apart veth1
