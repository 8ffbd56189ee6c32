# shellcheck shell=bash
# Stock programs that connect through librdmacm.

has_cm_listener() {
	kill -0 "${PIDS[server]}" 2>/dev/null || fail "the server ended before it listened"
	cm-listens "${PIDS[server]}"
}

# start_cm_server PROGRAM...: returns once it listens.
start_cm_server() {
	need "$1"
	start server softnic run "${OPTIONS[@]}" "${SERVER_OPTIONS[@]}" -- "$@"
	wait_until has_cm_listener
}

# rping_pair [OPTION]...: with -V, the client compares what it gets back.
rping_pair() {
	start_cm_server rping -s -a "$SERVER_ADDRESS" -C 10 -V "$@"
	start_client rping -c -C 10 -V -v "$@" -a
	finish_pair
	expect_count 10 '^ping data: rdma-ping-[0-9]: ' client.out
}
add_test_everywhere rping rping_pair -S 5000
add_test rping-own-qp rping_pair -q

rping_over_ipv6() {
	SERVER_ADDRESS=$1
	rping_pair -S 5000
}
add_test rping-ipv6/loopback rping_over_ipv6 ::1
add_test rping-ipv6/veth on_veth rping_over_ipv6 2001:db8::1

# example PROGRAM [OPTION]...: ucmatose or udaddy.
example() {
	start_cm_server "$@"
	start_client "$@" -s
	finish_pair
	expect_count 2 '^data transfers complete$' <(cat server.out client.out)
	expect_count 2 '^return status 0$' <(cat server.out client.out)
}
add_test_everywhere ucmatose example ucmatose -c 8
add_test ucmatose-migrating example ucmatose -c 2 -m
add_test_everywhere udaddy example udaddy -c 4

synchronous_pair() {
	start_cm_server rdma_server
	start_client rdma_client -s
	finish_pair
	expect_match '^rdma_server: end 0$' server.out
	expect_match '^rdma_client: end 0$' client.out
}
add_test_everywhere rdma_server synchronous_pair

# With -T v it compares every byte, but it says so only in words.
rstream_pair() {
	local program=(rstream -T v -S 100000 -I 4 -C 5)
	start_cm_server "${program[@]}"
	start_client "${program[@]}" -s
	finish_pair
	expect_count 2 '^custom +97k +5 +4 ' <(cat server.out client.out)
	expect_count 0 'failed' <(cat {server,client}.{out,err})
}
add_test_everywhere rstream rstream_pair

# perftest_by_cm TOOL [OPTION]...
perftest_by_cm() {
	start_cm_server "$@" -R -F -n 20
	start_client "$@" -R -F -n 20
	finish_pair
	expect_match 'rdma_cm QPs\s+: ON' client.out
	expect_match '^ *[0-9]+\s+20\s+[0-9.]+\s' client.out
}

# only_explained PATTERN: for a pair that does make these mistakes.
only_explained() {
	expect_count 0 '^softnic:' <(grep -Ehv "$1" server.err client.err)
	may_explain server client
}

# The server forks for each test, and the two sides then meet by rdma_cm.
qperf_pair() {
	need qperf
	TCP_PORT=19765 start_server qperf
	on_peer run client softnic run "${OPTIONS[@]}" -- \
		qperf "$SERVER_ADDRESS" -cm1 -t 1 rc_bi_bw quit
	finish server
	expect_match '^ +bw += +[0-9.]*[1-9]' client.out
	# qperf frees its PD while that still has an MR.
	only_explained ibv_dealloc_pd
}

# fio_pair VERB: the job runs in a thread, so that the probe finds its listener.
fio_pair() {
	local job=(fio --name=job --thread --ioengine=rdma --port=18600 --bs=64k --size=4m --iodepth=4)
	start_cm_server "${job[@]}" --rw=read
	on_peer run client softnic run "${OPTIONS[@]}" -- \
		"${job[@]}" --rw=write --verb="$1" --hostname="$SERVER_ADDRESS"
	finish server
	expect_match 'WRITE: .* io=4096KiB' client.out
	expect_count 2 ' err= 0:' <(cat server.out client.out)
	# fio frees its CQ before its QP, and its PD before its MRs.
	only_explained 'ibv_destroy_cq|ibv_dealloc_pd'
}

for link in loopback veth; do
	for tool in ib_{send,write,read,atomic}_{lat,bw}; do
		add_test "$tool/$link" "on_$link" perftest_by_cm "$tool"
	done
	add_test "qperf/$link" "on_$link" qperf_pair
	add_test "fio-write/$link" "on_$link" fio_pair write
done
add_test fio-read fio_pair read

# captures_the_handshake OPTIONS|SERVER_OPTIONS|CLIENT_OPTIONS
captures_the_handshake() {
	local -n capturing=$1
	need tshark
	capturing+=(--pcap cm.pcap)
	example ucmatose -p 7471
	tshark -n -r cm.pcap -Y 'infiniband.mad && !_ws.malformed' -T fields \
		-e _ws.col.Info -e infiniband.cm.req.serviceid.dport >messages 2>tshark.err
	expect_equal "the messages" "$(awk '{ print $2 }' messages | xargs)" \
		'ConnectRequest ConnectReply ReadyToUse DisconnectRequest DisconnectReply'
	expect_match 'ConnectRequest\s+(7471|0x1d2f)$' messages
}
add_test capture/shared-file captures_the_handshake OPTIONS
add_test capture/server captures_the_handshake SERVER_OPTIONS
add_test capture/veth on_veth captures_the_handshake CLIENT_OPTIONS

nobody_listens() {
	need rdma_client
	run_to_status 255 client softnic run -- rdma_client -s 127.0.0.1 -p 7000
	expect_match 'Connection refused' client.err
	expect_explanation client 'no rdma_cm id .* listens at 127.0.0.1 port 7000'
}
add_test nobody-listens nobody_listens

client_needs_netdev() {
	need rping
	make_peer
	start_client rping -c -C 1 -a
	finish client 255
	expect_match RDMA_CM_EVENT_ADDR_ERROR client.err
	expect_explanation client '198.51.100.1 is not an address of this host.*--netdev'
}
add_test needs-netdev/client client_needs_netdev

server_needs_netdev() {
	make_peer
	CLIENT_OPTIONS+=(--netdev veth0)
	start_cm_server rdma_server
	start_client rdma_client -s
	wait_until grep -q '^softnic:' server.err
	expect_explanation server 'from 198.51.100.2: .*--netdev'
}
add_test needs-netdev/server server_needs_netdev

has_another_daemon() {
	daemons | grep -qvx "$1"
}

replace_daemon() {
	local old
	need_namespaces
	old=$(daemons)
	kill -KILL "$old"
	wait_until has_another_daemon "$old"
}

# A stopped client cannot join the new daemon, which so has no connection to see closed.
stop_client_and_replace_daemon() {
	kill -STOP "${PIDS[client]}"
	replace_daemon
}

# killed_client COMMAND: the daemon sends the DREQ that the client could not.
killed_client() {
	start_cm_server stdbuf -oL rping -s -a "$SERVER_ADDRESS" -v
	start_client rping -c -a
	wait_until grep -q 'ping data' server.out
	"$1"
	kill -KILL "${PIDS[client]}"
	wait_until grep -q 'server DISCONNECT EVENT' server.err
}
add_test killed-client/veth on_veth killed_client true
add_test killed-client/new-daemon killed_client replace_daemon
add_test killed-client/never-rejoined killed_client stop_client_and_replace_daemon

listener_outlives_the_daemon() {
	start_cm_server rdma_server
	replace_daemon
	start_client rdma_client -s
	finish_pair
	expect_match '^rdma_server: end 0$' server.out
}
add_test listener-outlives-daemon listener_outlives_the_daemon
