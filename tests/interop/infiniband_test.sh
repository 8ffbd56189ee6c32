# shellcheck shell=bash
# Stock programs under connectx5-ib, with no GID option, and ConnectX's RoCE between two hosts.

# shellcheck source=tests/harness/shell/lab.sh
source "$SRCDIR/tests/harness/shell/lab.sh"

# The functions down to on_ib run inside softnic run or softnic lab. The server is on $SERVER.

# on_server COMMAND...
on_server() {
	if [[ $SERVER == 127.0.0.1 ]]; then "$@"; else softnic on "$SERVER" "$@"; fi
}

server_has_tcp_port() {
	[[ $(on_server ss -Hltn | awk -v port=":$1\$" '$4 ~ port') ]]
}

# server_has_cm_listener PROGRAM
server_has_cm_listener() {
	cm-listens "$(pgrep -nx "$1")"
}

# serve PORT|cm COMMAND...: start a server, and return once it listens.
serve() {
	on_server "${@:2}" >server.txt &
	if [[ $1 == cm ]]; then wait_until server_has_cm_listener "$2"; else wait_until server_has_tcp_port "$1"; fi
}

# both PORT|cm COMMAND...: run a server and a client, which gets the server's address last.
both() {
	serve "$@"
	"${@:2}" "$SERVER" >client.txt
	wait $!
}

pingpongs() {
	local type
	for type in rc uc ud srq; do
		both 18515 "ibv_${type}_pingpong" -n 100 -c
		expect_match 'remote address: LID 0x400[12],.* GID ::$' client.txt
		expect_match '^100 iters' client.txt
	done
}

perftests() {
	both 18515 ib_write_bw -F -n 100
	expect_match '^ *65536\s+100\s' client.txt
	both 18515 ib_send_bw -F -n 100 -c UD
	expect_match '^ *[0-9]+\s+100\s' client.txt
	both cm ib_read_bw -F -n 100 -R
	expect_match '^ *65536\s+100\s' client.txt
}

rdma_cm_by_ip() {
	serve cm rping -s -C 3 -V
	rping -c -C 3 -V -v -a "$SERVER" >client.txt
	wait $!
	expect_count 3 '^ping data' client.txt
	serve cm udaddy
	udaddy -s "$SERVER" >client.txt
	wait $!
}

rdma_cm_by_gid() {
	local gid
	gid=$(on_server cat /sys/class/infiniband/softnic0/ports/1/gids/0)
	serve cm ucmatose -f gid -P ib -b "$gid"
	ucmatose -f gid -P ib -s "$gid" >client.txt
	wait $!
	serve cm rstream -f gid -b "$gid" -C 10 -I 1 -S 100 -T v
	rstream -f gid -s "$gid" -C 10 -I 1 -S 100 -T v >client.txt
	wait $!
	expect_match '^custom +100 +10 ' client.txt
}

# The sender starts again until the receiver, which must have attached first, has all its messages.
multicast() {
	local receiver
	mckey -m 239.1.2.3 -b "$SERVER" -C 5 >server.txt &
	receiver=$!
	while kill -0 $receiver 2>/dev/null; do mckey -m 239.1.2.3 -b "$SERVER" -C 5 -s >client.txt; done
	wait $receiver
	expect_match 'joined dgid: ff12:4001:ffff::f01:203 mlid 0xc203' server.txt
}

# The receiver makes a new group, and the sender joins that by its GID.
assigned_multicast() {
	local receiver mgid
	stdbuf -oL mckey -m 0.0.0.0 -b "$SERVER" -C 5 >server.txt &
	receiver=$!
	wait_until grep -q 'joined dgid: ff12:a01b:' server.txt
	mgid=$(awk '/joined dgid/ { print $4 }' server.txt)
	mckey -M "$mgid" -b "$SERVER" -C 5 -s >client.txt
	wait $receiver
}

# Only the server's port requires a GRH, and then only the client's.
one_end_requires_a_grh() {
	local strict
	for strict in 1 0; do
		SOFTNIC_GRH_REQUIRED=$strict serve cm rping -s -C 3 -V
		SOFTNIC_GRH_REQUIRED=$((!strict)) rping -c -C 3 -V -v -a "$SERVER" >client.txt
		wait $!
		expect_count 3 '^ping data' client.txt
		SOFTNIC_GRH_REQUIRED=$strict serve cm udaddy
		SOFTNIC_GRH_REQUIRED=$((!strict)) udaddy -s "$SERVER" >client.txt
		wait $!
	done
}

port_is_listed() {
	on_server ibstat >ibstat.txt
	expect_match 'Link layer: InfiniBand' ibstat.txt
	expect_match "Base lid: $((0x4000 + ${SERVER##*.}))$" ibstat.txt
	expect_match 'SM lid: 1$' ibstat.txt
	on_server rdma link show >link.txt
	expect_match " lid $((0x4000 + ${SERVER##*.})) sm_lid 1 " link.txt
}

ucx() {
	local transport
	for transport in rc_v ud_v; do
		both 13337 env UCX_TLS=$transport UCX_WARN_UNUSED_ENV_VARS=n ucx_perftest -t tag_bw -s 65536 -n 50 -w 0
		expect_match '^Final: +50 ' client.txt
	done
}

libfabric_verbs() {
	local endpoint
	for endpoint in msg rdm; do
		both 47592 fi_pingpong -p verbs -e $endpoint -I 10 -S 65536 -c
		expect_match '^64k +10 +=10 ' client.txt
	done
}

with_server() {
	SERVER=$1 "$2"
}

# on_ib one-host|lab FUNCTION [OPTION]...
on_ib() {
	need ibv_rc_pingpong ib_write_bw rping ibstat rdma ucx_perftest fi_pingpong
	if [[ $1 == lab ]]; then
		in_lab 2 1 --profile=connectx5-ib "${@:3}" with_server 198.18.0.2 "$2"
		return
	fi
	make_peer # libfabric needs an interface besides loopback.
	write_script with_server 127.0.0.1 "$2"
	run host softnic run --profile connectx5-ib "${@:3}" -- ./script
}

for place in one-host lab; do
	for tools in pingpongs perftests rdma_cm_by_ip rdma_cm_by_gid port_is_listed ucx libfabric_verbs; do
		add_test "$place/${tools//_/-}" on_ib $place $tools
	done
done
add_test one-host/multicast on_ib one-host multicast
add_test one-host/assigned-multicast on_ib one-host assigned_multicast
add_test virtual-function/one-end on_ib one-host one_end_requires_a_grh

# The trailer that names the group is no part of the payload, even where the capture has cut it off.
multicast_is_decoded() {
	local name
	need mckey editcap
	run send softnic run --profile connectx5-ib --pcap whole.pcap -- mckey -m 239.1.2.3 -b 127.0.0.1 -s -C 1 -S 4096
	editcap -s 128 whole.pcap cut.pcap
	for name in whole cut; do
		run $name softnic decode --json $name.pcap
		expect_match 'SEND_WITH_IMM, 1 packet, 4,096 bytes' $name.out
	done
}
add_test multicast-capture multicast_is_decoded
add_test virtual-function/rdma-cm on_ib lab rdma_cm_by_ip --grh-required --pkeys=0x7fff,0x8001
add_test virtual-function/ucx on_ib lab ucx --grh-required --pkeys=0x7fff,0x8001

## ConnectX's RoCE

connectx_on_veth() {
	need ibv_rc_pingpong
	OPTIONS+=(--profile connectx5 --min-timeout 0)
	on_veth "$@"
}

same_index() {
	local index
	for index in 0 1 2 3 5; do
		PAIR=-rc$index pair ibv_rc_pingpong -g $index -n 10
		PAIR=-ud$index pair ibv_ud_pingpong -g $index -n 10
	done
}
add_test roce/same-index connectx_on_veth same_index

different_types() {
	start_server ibv_rc_pingpong -g 3
	start_client ibv_rc_pingpong -g 2
	finish client 1
	expect_explanation client 'GID 2 is RoCEv1, .* use index 3 at both ends'
	expect_match "it is RoCEv1, and the receiver's GID 3 is RoCEv2" server.err
	may_explain server
}
add_test roce/different-types connectx_on_veth different_types

# rping_between SERVER-ADDRESS CLIENT-ADDRESS
rping_between() {
	need rping
	start server softnic run "${OPTIONS[@]}" -- stdbuf -oL rping -s -d -V -C 3 -a "$1"
	wait_until grep -q '^rdma_listen' server.out
	SERVER_ADDRESS=$1 start_client rping -c -v -V -C 3 -I "$2" -a
	finish_pair
	expect_count 3 '^ping data' client.out
}

# add_addresses COUNT: give the hosts more addresses, from 198.51.100.101 and 198.51.100.201 on.
add_addresses() {
	seq -f 'address add 198.51.100.%g/24 dev veth0' 101 $((100 + $1)) | ip -batch -
	# shellcheck disable=SC2154 # from lib.sh
	seq -f 'address add 198.51.100.%g/24 dev veth0' 201 $((200 + $1)) | "${enter_peer[@]}" ip -batch -
}

many_addresses() {
	add_addresses 50
	rping_between 198.51.100.150 198.51.100.250
	run info softnic run "${OPTIONS[@]}" -- ibv_devinfo -v
	expect_match 'GID\[103\]:\s+::ffff:198.51.100.150, RoCE v2' info.out
}
add_test roce/many-addresses connectx_on_veth many_addresses

# On InfiniBand, neither address is the one that its port's LID comes from.
second_addresses() {
	OPTIONS+=(--profile connectx5-ib "$@")
	add_addresses 1
	rping_between 198.51.100.101 198.51.100.201
}
add_test second-addresses/lid on_veth second_addresses
add_test second-addresses/grh on_veth second_addresses --grh-required

# No host has the address that the case absent-peer gives as its dgid.
arp_fails() {
	run bugs softnic run "${OPTIONS[@]}" -- address-bugs absent-peer
	expect_equal "the outcome" "$(<bugs.out)" 'Connection timed out'
	expect_explanation bugs 'ibv_modify_qp: 198.51.100.99 did not answer ARP on veth0 within 1000 ms'
}
add_test roce/arp connectx_on_veth arp_fails

# Linux resolves a path only for a connected QP.
ud_needs_no_arp() {
	run bugs softnic run "${OPTIONS[@]}" -- address-bugs path-for-ud
	expect_equal "the outcome" "$(<bugs.out)" 'Invalid argument'
	expect_explanation bugs 'the mask for UD must not have'
}
add_test roce/arp/ud connectx_on_veth ud_needs_no_arp

# fails_before_arp CASE RULE OUTCOME: the rule decides the outcome, and the kernel asks nobody.
fails_before_arp() {
	run bugs softnic run "${OPTIONS[@]}" -- address-bugs "$1" "softnic fault $2 >/dev/null"
	expect_equal "the outcome" "$(<bugs.out)" "$3"
	expect_match ' fails with E[A-Z]+: .* injected by ' bugs.err
	may_explain bugs
	expect_equal "the neighbour's entry" "$(ip neighbour show 198.51.100.99)" ''
}
for case in absent-peer absent-ah; do
	add_test "roce/arp/failed-call/$case" connectx_on_veth fails_before_arp $case \
		fail,verb=setup,errno=ENOMEM 'Cannot allocate memory'
	add_test "roce/arp/lost-device/$case" connectx_on_veth fails_before_arp $case \
		device-fatal 'Input/output error'
done

# A rule for the source address makes the peer the router for that address. So the QP reaches RTS,
# and only its SEND fails.
arp_asks_for_the_router() {
	ip rule add from 198.51.100.1 table 100
	ip route add 198.51.100.99 via 198.51.100.2 table 100
	run bugs softnic run "${OPTIONS[@]}" -- address-bugs absent-peer
	expect_equal "the outcome" "$(<bugs.out)" 'transport retry counter exceeded'
	expect_explanation bugs 'at 198.51.100.99 did not acknowledge'
}
add_test roce/arp/source-routing connectx_on_veth arp_asks_for_the_router

# The rails are joined by a router, and ibv_ud_pingpong has a hop_limit of 1.
across_rails() {
	softnic on h2 ibv_ud_pingpong -d softnic1 -g 3 >/dev/null 2>&1 &
	wait_until host_listens h2 18515
	ibv_ud_pingpong -d softnic0 -g 3 h2 >/dev/null 2>client.txt &
	wait_until grep -q 'behind a router, which will drop the datagrams, as grh.hop_limit is 1' client.txt
}
add_test roce/hop-limit in_lab 2 2 --profile=connectx5 across_rails
