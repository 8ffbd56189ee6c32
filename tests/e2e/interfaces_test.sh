# shellcheck shell=bash
# A port follows its interface: the carrier, the addresses and the events of both.

# shellcheck source=tests/harness/shell/steps.sh
source "$SRCDIR/tests/harness/shell/steps.sh"

# Two rails on this host, without IPv6, whose addresses would come and go with the carrier. Setting
# plugN down takes the carrier from railN. The steps run ip, so they keep the test's privilege.
on_rails() {
	need_namespaces
	local rail nets=(198.51.100 203.0.113)
	for rail in 0 1; do
		printf '%s\n' "link add rail$rail type veth peer name plug$rail" \
			"link set rail$rail addrgenmode none" "link set plug$rail addrgenmode none" \
			"address add ${nets[rail]}.1/24 dev rail$rail" "link set rail$rail up" \
			"link set plug$rail up"
	done | ip -batch -
	OPTIONS+=(--netdev 'rail0,rail1')
	# shellcheck disable=SC2034 # for lib.sh
	as_user=(env)
	"$@"
}

# loses_the_port DOWN-COMMAND UP-COMMAND
loses_the_port() {
	steps events "!$1" await states write=00 write=01 write=11 "!$2" await states write=01 gids=1
	expect_lines steps events: 'events: 1:PORT_ERR' 'states: ACTIVE DOWN' 'write: success' \
		'write: lost' 'write: lost' 'events: 1:PORT_ACTIVE' 'states: ACTIVE ACTIVE' \
		'write: success' 'gids: 0=203.0.113.1 1=203.0.113.1'
	expect_match '^softnic: softnic1: .*RETRY_EXC_ERR.* rail1 is down or has no carrier' steps.err
	expect_count 0 injected steps.err
}
add_test_per_link carrier on_rails loses_the_port 'ip link set plug1 down' 'ip link set plug1 up'
add_test set-down on_rails loses_the_port 'ip link set rail1 down' 'ip link set rail1 up'

a_deleted_interface_leaves_the_port_down() {
	steps '!ip link delete rail1' states gids=1 events write=00
	expect_match '^events:.* 1:PORT_ERR' steps.out
	expect_match '^events:.* 1:GID_CHANGE' steps.out
	sed -i /^events/d steps.out
	expect_lines steps 'states: ACTIVE DOWN' gids: 'write: success'
}
add_test deleted on_rails a_deleted_interface_leaves_the_port_down

the_only_device_is_listed_while_its_interface_is_down() {
	OPTIONS=(--netdev rail0)
	ip link set rail0 down
	run sysfs softnic run "${OPTIONS[@]}" -- cat /sys/class/infiniband/softnic0/ports/1/state
	expect_lines sysfs '1: DOWN'
	steps states events '!ip link set rail0 up' await write=00
	expect_lines steps 'states: DOWN' events: 'events: 0:PORT_ACTIVE' 'write: success'
}
add_test starts-down on_rails the_only_device_is_listed_while_its_interface_is_down

addresses_keep_their_indexes() {
	steps '!ip address add 192.0.2.1/25 dev rail1' await '!ip address add 192.0.2.129/25 dev rail1' \
		gids=1 events '!ip address delete 192.0.2.1/25 dev rail1' await gids=1 \
		'!ip address delete 203.0.113.1/24 dev rail1' await gids=1 \
		'!ip address add 203.0.113.9/24 dev rail1' await gids=1 write=01
	expect_lines steps 'events: 1:GID_CHANGE' \
		'gids: 0=203.0.113.1 1=203.0.113.1 2=192.0.2.1 3=192.0.2.129' 'events: 1:GID_CHANGE' \
		'events: 1:GID_CHANGE' 'gids: 0=203.0.113.1 1=203.0.113.1 3=192.0.2.129' \
		'events: 1:GID_CHANGE' 'gids: 3=192.0.2.129' \
		'events: 1:GID_CHANGE' 'gids: 0=203.0.113.9 1=203.0.113.9 3=192.0.2.129' 'write: success'
}
add_test addresses on_rails addresses_keep_their_indexes

# brpc takes the last GID, and Mooncake prefers 127.0.0.1 to an address in 10/8.
with_netdev_no_gid_is_of_loopback() {
	ip address add 192.0.2.1/32 dev lo
	steps gids=0 reach=198.51.100.1 gids=0
	expect_lines steps 'gids: 0=198.51.100.1 1=198.51.100.1' 'reach: softnic0' \
		'gids: 0=198.51.100.1 1=198.51.100.1'
}
add_test loopback-gids/unlisted on_rails with_netdev_no_gid_is_of_loopback

# udaddy's server answers through ibv_create_ah_from_wc(), which searches the table for 127.0.0.1.
rdma_cm_over_loopback_lists_its_gids() {
	need udaddy
	start server softnic run "${OPTIONS[@]}" -- udaddy
	wait_until cm-listens "${PIDS[server]}"
	run client softnic run "${OPTIONS[@]}" -- udaddy -s 127.0.0.1
	finish server
	expect_count 2 '^return status 0$' <(cat server.out client.out)
}
add_test loopback-gids/rdma-cm on_rails rdma_cm_over_loopback_lists_its_gids

a_wildcard_listener_serves_a_new_address() {
	steps '!ip address add 192.0.2.1/25 dev rail1' reach=192.0.2.1 \
		'!ip address delete 192.0.2.1/25 dev rail1; ip address add 192.0.2.1/25 dev rail0' \
		reach=192.0.2.1
	expect_lines steps 'reach: softnic1' 'reach: softnic0'
}
add_test listener on_rails a_wildcard_listener_serves_a_new_address

without_netdev_the_device_has_every_address() {
	OPTIONS=()
	steps '!ip address add 192.0.2.1/25 dev rail1' await '!ip link set plug0 down' \
		'!ip address add fe80::1/64 dev rail1 nodad' states events
	expect_lines steps 'events: 0:GID_CHANGE' 'states: ACTIVE' events:
}
add_test no-netdev on_rails without_netdev_the_device_has_every_address

following_takes_none_of_the_programs_descriptors() {
	# shellcheck disable=SC2016 # for the inner shell
	local change='for n in $(seq 200); do ip link set plug0 mtu $((1400 + n)); done'
	steps "!($change; touch changed) &" churn=changed
	expect_lines steps 'churn: ok'
}
add_test descriptors on_rails following_takes_none_of_the_programs_descriptors

resolving_needs_the_carrier() {
	steps '!ip link set plug1 down' resolve=203.0.113.2 resolve=198.51.100.2 \
		'!ip link set plug1 up' resolve=203.0.113.2
	expect_lines steps 'resolve: RDMA_CM_EVENT_ADDR_ERROR ETIMEDOUT' \
		'resolve: RDMA_CM_EVENT_ADDR_RESOLVED 0' 'resolve: RDMA_CM_EVENT_ADDR_RESOLVED 0'
	expect_explanation steps 'ADDR_ERROR: no packet could reach 203.0.113.2 .* rail1 is down'
}
add_test resolve on_rails resolving_needs_the_carrier

an_interface_without_an_address_is_refused() {
	run_to_status 125 softnic softnic run --netdev plug0 -- true
	expect_explanation softnic 'the interface plug0 has no address'
}
add_test no-address on_rails an_interface_without_an_address_is_refused
