# shellcheck shell=bash
# Which link the packets take.

# counter NAME COUNTER: from the line that --verbose prints at the end.
counter() {
	grep '^softnic: counters:' "$1.err" | grep -oP " $2=\K[0-9]+" || echo 0
}

# exchange_by SERVER-LINK CLIENT-LINK all|none: how many of the packets went through shared memory.
exchange_by() {
	local side wanted=0
	OPTIONS+=(--verbose) SERVER_OPTIONS+=(--link "$1") CLIENT_OPTIONS+=(--link "$2")
	compare -s 256K --only send,write,read,ud
	may_explain server client
	for side in server client; do
		(($(counter $side sent_packets) > 100)) || fail "the $side sent next to nothing"
		[[ $3 == none ]] || wanted=$(counter $side sent_packets)
		expect_equal "the $side's shared packets" "$(counter $side shared_packets)" "$wanted"
	done
}
add_test auto-shares exchange_by auto auto all
add_test udp-does-not exchange_by udp udp none
add_test one-side-is-udp exchange_by udp auto none

# long_messages: one end's options are set, and the other end sends bursts without an ICRC.
long_messages() {
	OPTIONS+=(--link auto --verbose)
	compare -s 64K -m 1024 --only send,write,read
	may_explain server client
}

# one_end_captures server|client
one_end_captures() {
	local -n options=${1^^}_OPTIONS
	need tshark
	options+=(--pcap one.pcap)
	long_messages
	local total=$(($(counter "$1" sent_packets) + $(counter "$1" received_packets)))
	expect_equal "the shared packets" "$(counter "$1" shared_packets)" "$(counter "$1" sent_packets)"
	run icrc check-icrc one.pcap
	expect_match "^$total correct" icrc.out
	# Each MIDDLE packet of a SEND, a WRITE or a READ response has the UDP header, the BTH, one MTU
	# and the ICRC.
	tshark -n -r one.pcap -Y 'infiniband.bth.opcode in {1, 7, 14}' -T fields \
		-e infiniband.bth.opcode -e udp.length >middles 2>tshark.err
	expect_equal "the opcodes and lengths" "$(sort -u middles | sort -n | xargs)" '1 1048 7 1048 14 1048'
}
add_test one-end/captures/server one_end_captures server
add_test one-end/captures/client one_end_captures client

# one_end_has_fault drop|corrupt server|client in|out OPCODE...: one packet of each OPCODE is hit.
one_end_has_fault() {
	local -n rules=${2^^}_OPTIONS
	local opcode injected=injected_drops bad=0 receiver=$2
	for opcode in "${@:4}"; do rules+=(--fault "$1,dir=$3,opcode=$opcode,nth=1"); done
	long_messages
	[[ $1 == drop ]] || injected=injected_corruptions bad=$(counter "$2" injected_corruptions)
	[[ $3 == in ]] || receiver=$(printf '%s\n' server client | grep -vx "$2")
	(($(counter "$2" $injected) >= $# - 3)) || fail "a rule has hit no packet"
	expect_equal "the wrong ICRCs" "$(counter "$receiver" bad_icrc)" "$bad"
	(($(counter client resent_packets) >= $# - 3)) || fail "too little was sent again"
}
for action in drop corrupt; do
	add_test "one-end/$action/requests-in" one_end_has_fault $action server in {send,write}-middle
	add_test "one-end/$action/requests-out" one_end_has_fault $action client out {send,write}-middle
	add_test "one-end/$action/responses-in" one_end_has_fault $action client in read-response-middle
	add_test "one-end/$action/responses-out" one_end_has_fault $action server out read-response-middle
done

falls_back_to_udp() {
	OPTIONS+=(--link auto --verbose)
	start_server verbs-compare -s 256K --only send,read
	# A ring is a file to this limit, which must not raise SIGXFSZ either.
	start_client prlimit --fsize=100000 verbs-compare -s 256K --only send,read
	finish_pair
	may_explain server client
	expect_count 1 'cannot share memory .* so UDP is used' client.err
	expect_equal "the client's shared packets" "$(counter client shared_packets)" 0
}
add_test falls-back-to-udp falls_back_to_udp

# Only the set-up passes descriptors, and the main thread alone is traced.
polls_without_the_socket() {
	need strace ibv_rc_pingpong
	OPTIONS+=(--link auto)
	start_server ibv_rc_pingpong -g 0 -n 2000
	start_client strace -o calls -e trace=recvmsg,recvmmsg,sendmsg,sendmmsg ibv_rc_pingpong -g 0 -n 2000
	finish_pair
	expect_match '^2000 iters' client.out
	(($(wc -l <calls) < 50)) || fail "it made $(wc -l <calls) calls on sockets"
}
add_test polls-without-the-socket polls_without_the_socket

# Both ends then advertise 127.0.0.1, and nothing answers a datagram.
both_hosts_lack_netdev() {
	make_peer
	start_server ibv_ud_pingpong -g 0
	start_client ibv_ud_pingpong -g 0
	wait_until grep -q 'never had that QP.*both sides need --netdev' client.err
	may_explain client
}
add_test both-hosts-lack-netdev both_hosts_lack_netdev
