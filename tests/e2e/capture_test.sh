# shellcheck shell=bash
# --pcap, and the packets on a real link.

# Wireshark guesses which protocol a payload belongs to, and finds random test data malformed.
no_guesses=(--disable-heuristic={eth_over_ib,mellanox_eoib}
	--disable-protocol={rpcordma,smb_direct,smc,nvme-rdma,lnet,iser,infiniband_sdp,fcoib})

# packets FILE FILTER FIELD...: a line for each packet that tshark's display filter matches.
packets() {
	local fields=("${@:3}")
	tshark -n -r "$1" -o ip.check_checksum:TRUE -o udp.check_checksum:TRUE "${no_guesses[@]}" \
		-Y "$2" -T fields "${fields[@]/#/-e}" 2>>tshark.err
}

decodes_as_roce() {
	need tshark
	OPTIONS+=(--pcap all.pcap)
	compare -g "$1" -s 8K -m 1024 --only send,send-imm,write,write-imm,read,atomics,ud
	packets all.pcap 'infiniband.bth && udp.dstport == 4791 && !_ws.malformed &&
		!(_ws.expert.severity >= warning) && udp.checksum.status == 1 &&
		(ipv6 || ip.checksum.status == 1)' infiniband.bth.opcode >opcodes
	run icrc check-icrc all.pcap
	expect_match "(^| )$(wc -l <opcodes) correct over $2" icrc.out
	expect_equal "the opcodes" "$(sort -nu opcodes | xargs)" "$(echo {0..20} 100 101)"
}
add_test decodes/ipv4 decodes_as_roce 0 IPv4
add_test decodes/ipv6 decodes_as_roce 2 IPv6

# expect_ten_sends_each_way FILE
expect_ten_sends_each_way() {
	packets "$1" 'infiniband.bth.opcode in {4, 100}' infiniband.bth.{destqp,psn} >sends
	expect_equal "the sends by QP" "$(cut -f1 sends | sort | uniq -c | awk '{ print $1 }' | xargs)" '10 10'
	expect_equal "the repeated sends" "$(sort sends | uniq -d)" ''
}

children_share_a_file() {
	need tshark "$1"
	mkfifo -m 666 go
	# shellcheck disable=SC2016 # for the inner shell
	start both softnic run --pcap both.pcap -- \
		sh -ec 'cd /; "$@" & read -r _ <"$HOME/go"; "$@" 127.0.0.1; wait $!' sh "$1" -g 0 -n 10 -s 64
	wait_until is_listening both tcp "$TCP_PORT"
	echo >go
	finish both
	expect_ten_sends_each_way both.pcap
}

one_end_sees_both_directions() {
	need tshark "$1"
	CLIENT_OPTIONS+=(--pcap client.pcap)
	pair "$1" -g 0 -n 10 -s 64
	expect_ten_sends_each_way client.pcap
}

for transport in rc ud; do
	add_test "each-packet-once/$transport" children_share_a_file "ibv_${transport}_pingpong"
	add_test "both-directions/$transport" one_end_sees_both_directions "ibv_${transport}_pingpong"
done
add_test both-directions/veth on_veth one_end_sees_both_directions ibv_rc_pingpong

is_larger_than() {
	(($(stat -c %s "$1") > $2))
}

survives_a_kill() {
	need tshark ibv_rc_pingpong
	CLIENT_OPTIONS+=(--pcap killed.pcap)
	start_server ibv_rc_pingpong -g 0 -e -s 64 -n 100000000
	start_client ibv_rc_pingpong -g 0 -e -s 64 -n 100000000
	wait_until test -e killed.pcap
	wait_until is_larger_than killed.pcap 20000
	kill -KILL "${PIDS[client]}" "${PIDS[server]}"
	finish client 137
	may_explain server
	packets killed.pcap 'infiniband.bth && !_ws.malformed' frame.number >frames
	(($(wc -l <frames) > 100)) || fail "packets are missing"
	run icrc check-icrc killed.pcap
	expect_match "^$(wc -l <frames) correct" icrc.out
}
add_test survives-kill survives_a_kill

# A sender on shared memory writes many packets at once, and the receiver must not see them earlier.
requests_precede_their_acks() {
	need tshark
	OPTIONS+=(--pcap order.pcap --snaplen 128 --link "$1")
	perftest ib_write_bw 100 -s 65536 -m 4096
	packets order.pcap '!_ws.malformed && !(_ws.expert.severity >= warning)' \
		infiniband.bth.{opcode,psn} frame.cap_len >psns
	expect_equal "the requests, the early ACKs and the longest frame" "$(awk '
		$1 != 17 && !sent[$2]++ { requests++ }
		$1 == 17 && !sent[$2] { early++ }
		$3 > longest { longest = $3 }
		END { print requests, early + 0, longest }' psns)" '1600 0 128'
}
add_test order/shm requests_precede_their_acks auto
add_test order/udp requests_precede_their_acks udp

stops_at_the_limit() {
	OPTIONS+=(--pcap limited.pcap --pcap-limit 100K)
	compare -s 64K --only send,write,read
	cat server.err client.err >both
	may_explain server client
	expect_count 1 '^softnic:' both
	expect_match 'the capture ends here.*--pcap-limit allows the file 102400 bytes' both
	is_larger_than limited.pcap $((95 << 10)) || fail "the capture ends too early"
	! is_larger_than limited.pcap $((100 << 10)) || fail "the capture is over its limit"
	run icrc check-icrc limited.pcap
	run later env SOFTNIC_PCAP=limited.pcap softnic run --pcap-limit 100K true
	expect_explanation later 'limited.pcap has already reached --pcap-limit'
}
add_test limit stops_at_the_limit

# The limit counts in units of 1,024 bytes, and the daemon's shared memory must fit it too.
stops_at_the_limit_on_file_sizes() {
	run header softnic run --pcap large.pcap true
	truncate -s $((64 << 20)) large.pcap
	ulimit -f $((64 << 10 | 16))
	SOFTNIC_PCAP=$PWD/large.pcap compare -s 64K --only send
	cat server.err client.err >both
	may_explain server client
	expect_count 1 '^softnic:.*the capture ends here.*ulimit -f allows the file 67125248 bytes' both
}
add_test ulimit stops_at_the_limit_on_file_sizes

# print_story FILE: the story without its first line, and without what differs between two runs.
print_story() {
	softnic decode "$1" | sed -E '1d; /cut by the snap length: ICRC not checked/d; s/0x[0-9a-f]+/N/g
		s/[0-9.]+ (ns|µs|ms|s)\b/TIME/g; s/^ *[0-9]+\.[0-9]+//; s/ +/ /g'
}

headers_tell_the_same_story() {
	run whole softnic demo read --pcap whole.pcap
	run cut softnic demo read --pcap cut.pcap --snaplen 128
	expect_match 'packets cut by the snap length: ICRC not checked' <(softnic decode cut.pcap)
	print_story cut.pcap >story
	expect_match READ story
	expect_equal "the story" "$(<story)" "$(print_story whole.pcap)"
}
add_test snaplen-story headers_tell_the_same_story

has_captured_the_marker() {
	echo end-of-test >/dev/udp/198.51.100.2/9
	grep -q end-of-test raw.pcap
}

# With offload on, the link would show whole batches, not the packets that a wire carries.
icrc_on_the_wire() {
	local gid
	need dumpcap tshark ethtool
	on_both_hosts ethtool -K veth0 tx-udp-segmentation off
	dumpcap -q -P -B 32 -i veth0 -f 'udp dst port 4791 or udp dst port 9' -w - \
		>raw.pcap 2>dumpcap.err &
	local dumpcap=$!
	wait_until test -s raw.pcap
	for gid in 0 2; do
		PAIR=$gid compare -g $gid -s 16K --only send,write-imm,read,atomics,ud
	done
	wait_until has_captured_the_marker
	kill $dumpcap
	wait $dumpcap
	tshark -r raw.pcap -Y 'udp.dstport == 4791' -F pcap -w wire.pcap 2>tshark.err
	run icrc check-icrc wire.pcap
	expect_match '^[0-9]{3,} correct over IPv4, [0-9]{3,} correct over IPv6, 0 wrong$' icrc.out
}
add_test_per_io icrc-on-the-wire on_veth icrc_on_the_wire

# checker_rejects CAPTURE OFFSET: of Soft-RoCE's packets, until that byte of the first one changes.
checker_rejects() {
	local at=$((24 + 16 + $2)) byte
	cp "$SRCDIR/tests/harness/captures/$1.pcap" copy.pcap
	run intact check-icrc copy.pcap
	byte=$(od -An -tu1 -j $at -N1 copy.pcap)
	printf %b "\\x$(printf %x $((byte ^ 1)))" | dd of=copy.pcap bs=1 seek=$at conv=notrunc status=none
	run_to_status 1 flipped check-icrc copy.pcap
	expect_match '^packet 1 has a wrong ICRC' flipped.out
	expect_match ' 1 wrong$' flipped.out
}
add_test checker-rejects/ip-id checker_rejects rc-send 19
add_test checker-rejects/ipv4-payload checker_rejects rc-send 100
add_test checker-rejects/ipv6-payload checker_rejects ipv6-rc 100
