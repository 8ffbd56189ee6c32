# shellcheck shell=bash
# What programs read around the device: sysfs, its counters, and the rdma tool's netlink.

# shellcheck source=tests/harness/shell/counters.sh
source "$SRCDIR/tests/harness/shell/counters.sh"

CLASS=/sys/class/infiniband
DEVICE=$CLASS/softnic0
check_count=0

# expect_output WANTED COMMAND...: under softnic run, with nothing on stderr.
expect_output() {
	local name=check$((++check_count))
	run "$name" softnic run "${OPTIONS[@]}" -- "${@:2}"
	expect_equal "the output of $name" "$(cat "$name.out" "$name.err")" "$1"
}

# expect_error PATTERN COMMAND...
expect_error() {
	local name=check$((++check_count))
	run_to_status 1 "$name" softnic run "${OPTIONS[@]}" -- "${@:2}"
	expect_match "$1" "$name.err"
}

# A /sys/class of our own, so that this host's real devices do not change the listings.
with_empty_sysfs() {
	need_namespaces
	mount -t tmpfs none /sys/class
	"$@"
}

shell_tools() {
	mkdir -p /sys/class/net/veth0
	echo 1500 >/sys/class/net/veth0/mtu
	expect_output softnic0 ls "$CLASS"
	expect_output $'abi_version\nuverbs-softnic0' ls "${CLASS}_verbs"
	expect_output veth0 ls "$DEVICE/device/net/"
	expect_output 1500 cat "$DEVICE/device/net/veth0/mtu"
	expect_output 0000:0000:0000:0000:0000:ffff:c633:6401 cat "$PORT_SYSFS/gids/0"
	expect_output '4: ACTIVE' bash -c "cat $CLASS/*/ports/*/state"
	expect_output "$PORT_SYSFS/rate" find "$CLASS" -type f -name rate
	expect_output "$PORT_SYSFS/link_layer" grep -rl --exclude-dir=gid_attrs Ethernet "$CLASS"
	expect_output "$DEVICE/device" realpath -e "$CLASS//softnic0/./ports/../device"
	expect_output /sys/class/net/veth0 readlink "$DEVICE/device/net/veth0"
	expect_output $'dr-xr-xr-x\n-r--r--r--' stat -c %A "$DEVICE" "$DEVICE/node_guid"
	expect_output net ls "$CLASS/.."
	expect_output '' cp "$DEVICE/node_type" copy
	cmp copy <(echo '1: CA')
	run long softnic run "${OPTIONS[@]}" -- ls -lR "$CLASS" "$DEVICE/device/net/veth0/"
	expect_match ' veth0 -> /sys/class/net/veth0$' long.out
	expect_equal "what ls -lR complained of" "$(<long.err)" ''
}
add_test shell-tools with_empty_sysfs on_veth shell_tools

mistakes() {
	expect_error 'No such file' cat "$DEVICE/ports/2/state"
	expect_error 'No such file' cat "$PORT_SYSFS/gids/64"
	expect_error 'Invalid argument' cat "$PORT_SYSFS/gid_attrs/types/63"
	expect_error 'Not a directory' cat "$DEVICE/node_type/"
	expect_error 'Permission denied' tee "$DEVICE/node_desc"
	expect_error 'name too long' cat "$DEVICE/$(printf %05000d 0)"
	OPTIONS=()
	run_to_status 2 absent softnic run -- env SOFTNIC_NETDEV=none0 ls "$DEVICE"
	expect_explanation absent "no interface 'none0'"
}
add_test mistakes mistakes

python_and_libc() {
	need python3
	expect_output ok python3 "$SRCDIR/tests/e2e/sysfs_calls.py"
}
add_test python-and-libc with_empty_sysfs python_and_libc

beside_real_devices() {
	mkdir -p /sys/class/{real/mlx5_0/ports,infiniband,infiniband_verbs/uverbs0}
	ln -s ../real/mlx5_0 "$CLASS"
	echo real >"$CLASS/mlx5_0/node_desc"
	echo 6 >"${CLASS}_verbs/abi_version"
	expect_output $'.\n..\nmlx5_0\nsoftnic0' ls -f "$CLASS"
	expect_output $'abi_version\nuverbs-softnic0\nuverbs0' ls "${CLASS}_verbs"
	expect_output $'real\nsoftnic' sh -c "cat $CLASS/*/node_desc"
	expect_output "$CLASS/mlx5_0/ports"$'\n'"$DEVICE/ports" find -L "$CLASS" -name ports
	expect_output /sys/class/real/mlx5_0 realpath "$CLASS/mlx5_0"
}
add_test beside-real-devices with_empty_sysfs beside_real_devices

nothing_is_written() {
	need_namespaces
	need strace ibv_devinfo
	run traced strace -f -o calls -e trace=%file softnic run -- \
		sh -c "grep -r . $PORT_SYSFS/counters && ibv_devinfo -d softnic0"
	expect_match 'port_xmit_packets:0$' traced.out
	expect_match PORT_ACTIVE traced.out
	expect_count 0 'O_CREAT|O_TMPFILE|mkdir|mknod|symlink' calls
}
add_test nothing-is-written nothing_is_written

# Opening that file would take longer than all the rest of ibv_reg_mr.
private_memory_needs_no_maps() {
	need_namespaces
	need strace ibv_rc_pingpong
	start_server ibv_rc_pingpong -g 0 -n 1
	run client strace -f -o calls -e trace=openat softnic run "${OPTIONS[@]}" -- \
		ibv_rc_pingpong -g 0 -n 1 127.0.0.1
	finish server
	expect_match '^1 iters' client.out
	expect_match libibverbs calls
	expect_count 0 thread-self/maps calls
}
add_test registration-opens-no-maps private_memory_needs_no_maps

# Each side of a ping-pong sends 50 messages of one packet and 1 KiB, and acknowledges some.
counters_add_up() {
	local round sent
	need_namespaces
	need ibv_rc_pingpong
	expect_equal "the count before any process" "$(counter counters/port_xmit_packets)" 0
	hold_device
	for round in 1 2; do
		PAIR=$round pair ibv_rc_pingpong -g 0 -n 50 -s 1024
		expect_counted counters/port_xmit_packets $((round * 100))
		expect_counted counters/port_rcv_packets $((round * 100))
		expect_counted counters/port_rcv_data $((round * 100 * 1024 / 4))
	done
	sent=$(counter hw_counters/sent_packets)
	((sent <= 400 + 2 * $(counter hw_counters/resent_packets))) || fail "$sent packets are too many"
	expect_equal port_xmit_packets "$(counter counters/port_xmit_packets)" "$sent"
	expect_equal port_xmit_data "$(counter counters/port_xmit_data)" \
		$(($(counter hw_counters/sent_bytes) / 4))
	OPTIONS+=(--port 4792)
	expect_equal "the count on another port" "$(counter counters/port_xmit_packets)" 0
}
add_test counters/add-up counters_add_up

mlx5_names() {
	local names
	need_namespaces
	need ibv_rc_pingpong
	OPTIONS+=(--profile connectx5)
	hold_device
	CLIENT_OPTIONS+=(--fault drop=3% --fault duplicate=10%)
	pair ibv_rc_pingpong -g 3 -n 30 -s 8192
	run rnr softnic demo "${OPTIONS[@]}" rnr
	for names in packet_seq_err:sequence_naks_seen duplicate_request:duplicate_requests \
		out_of_buffer:rnr_naks_sent rnr_nak_retry_err:rnr_naks_seen; do
		expect_counted "hw_counters/${names%:*}" 1
		expect_output "$(counter "hw_counters/${names#*:}")" cat "$PORT_SYSFS/hw_counters/${names%:*}"
	done
	expect_output "$(counter hw_counters/timeouts)" cat "$PORT_SYSFS/hw_counters/local_ack_timeout_err"
	expect_output "$(counter hw_counters/response_gaps)" cat "$PORT_SYSFS/hw_counters/implied_nak_seq_err"
	expect_output $'0\n0' cat $DEVICE/hw_rev "$PORT_SYSFS/counters/port_xmit_wait"
	may_explain rnr
}
add_test counters/mlx5-names mlx5_names

counters_are_live() {
	local before
	need_namespaces
	need ibv_rc_pingpong
	hold_device
	start_server ibv_rc_pingpong -g 0 -n 100000000 -e
	start_client ibv_rc_pingpong -g 0 -n 100000000 -e
	wait_until has_counted hw_counters/sent_packets 1000
	before=$(counter hw_counters/sent_packets)
	wait_until has_counted hw_counters/sent_packets $((before + 1000))
	before=$(counter hw_counters/sent_packets)
	kill -KILL "${PIDS[server]}" "${PIDS[client]}"
	finish server 137
	finish client 137
	expect_counted hw_counters/sent_packets "$before"
}
add_test counters/are-live-and-outlast-a-kill counters_are_live

rdma_tool() {
	need rdma python3
	expect_output 'link softnic0/1 state ACTIVE physical_state LINK_UP netdev veth0 ' \
		rdma link show softnic0/1
	run links softnic run "${OPTIONS[@]}" -- rdma -j link show
	python3 -c 'import json, sys
link = json.load(sys.stdin)[-1]
print(link["ifname"], link["port"], link["state"], link["netdev"])' <links.out >link.out
	expect_equal "the last link" "$(<link.out)" 'softnic0 1 ACTIVE veth0'
	run guid softnic run -- cat "$DEVICE/node_guid"
	run devices softnic run -- rdma dev show
	expect_match "^[0-9]+: softnic0: node_type ca (protocol roce )?fw [0-9.]+ node_guid $(<guid.out) " \
		devices.out
}
add_test rdma-tool on_veth rdma_tool

# resources [ARG]...: print what rdma resource shows.
resources() {
	"${as_user[@]:?}" softnic run "${OPTIONS[@]}" -- rdma resource show "$@" | tee resources.out
}

# has_resource PATTERN [ARG]...
has_resource() {
	[[ $(resources "${@:2}") =~ $1 ]]
}

rdma_resource() {
	local qpn
	need rdma ibv_rc_pingpong ibv_srq_pingpong
	need_namespaces
	OPTIONS+=(--devices 2 --check --quiet)
	expect_equal "the QPs of no process" "$(resources qp link softnic0)" ''
	start_server ibv_rc_pingpong -g 0 -s 12345
	TCP_PORT=18516 PAIR=-srq start_server ibv_srq_pingpong -g 0 -p 18516 -q 200
	resources
	expect_match ' softnic0: pd 2 cq 2 qp 201 cm_id 0 mr 2 ctx 2 srq 1 *$' resources.out
	expect_match ' softnic1: pd 0 cq 0 qp 0 cm_id 0 mr 0 ctx 0 srq 0 *$' resources.out
	resources qp >/dev/null
	expect_count 201 '^link softnic0/1 lqpn [0-9]+ .*type RC state INIT ' resources.out
	expect_count 1 ' comm ibv_rc_pingpong' resources.out
	qpn=$(awk '/ibv_rc_pingpong/ { print $4 }' resources.out)
	resources qp link softnic0/1 lqpn "$qpn"
	expect_count 1 '^link' resources.out
	run status softnic status
	expect_match "$(printf %#08x "$qpn")" status.out
	resources mr
	expect_count 2 '^dev softnic0 ' resources.out
	expect_match 'mrlen 12345 .*comm ibv_rc_pingpong' resources.out
	OPTIONS+=(--port 5000)
	has_resource 'softnic0: pd 0 cq 0 qp 0 ' || fail "another port's resources are listed"
}
add_test rdma-resource/objects rdma_resource

rdma_resource_cm_id() {
	need rdma rping
	need_namespaces
	start server softnic run -- rping -s -a 127.0.0.1 -p 7000
	wait_until has_resource "state LISTEN ps TCP pid ${PIDS[server]} comm rping src-addr 127.0.0.1:7000" cm_id
	start client softnic run -- rping -c -a 127.0.0.1 -p 7000
	wait_until has_resource "qp-type RC state CONNECT ps TCP pid ${PIDS[client]} .*dst-addr 127.0.0.1:7000" cm_id
	wait_until has_resource "rqpn [1-9][0-9]* type RC state RTS .*pid ${PIDS[client]} " qp
	may_explain server client
}
add_test rdma-resource/cm-id rdma_resource_cm_id
