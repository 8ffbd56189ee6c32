# shellcheck shell=bash
# --network in a lab, and with programs that take seconds. These tests assert only what a loaded
# machine cannot break, and the section network of the benchmark has the speeds.

# shellcheck source=tests/harness/shell/lab.sh
source "$SRCDIR/tests/harness/shell/lab.sh"
# shellcheck source=tests/harness/shell/network.sh
source "$SRCDIR/tests/harness/shell/network.sh"
# shellcheck source=tests/harness/shell/decode.sh
source "$SRCDIR/tests/harness/shell/decode.sh"

# send_to_h1 ARG...: h2 to h5 each run ib_write_bw with ARG, and status.json then has the switch.
# A sender waits for its server, so stopping the servers makes all start together.
send_to_h1() {
	local host tool=(ib_write_bw -F -N -u 18 --report_gbits "$@") servers=() clients=() pid
	ibv_asyncwatch >/dev/null &
	local keeps_device_open=$!
	for host in 2 3 4 5; do
		"${tool[@]}" -p "1860$host" >/dev/null &
		servers+=($!)
		wait_until host_listens h1 "1860$host"
	done
	kill -STOP "${servers[@]}"
	for host in 2 3 4 5; do
		softnic on "h$host" "${tool[@]}" -p "1860$host" h1 >"h$host.out" &
		clients+=($!)
	done
	wait_until has_connections 4
	kill -CONT "${servers[@]}"
	for pid in "${clients[@]}" "${servers[@]}"; do wait "$pid"; done
	softnic status --json >status.json
	kill "$keeps_device_open"
}

has_connections() {
	(($(ss -Htn state established | wc -l) >= $1))
}

# incast SPEC ARG...: decode.json and decode.out then describe the capture.
incast() {
	need ib_write_bw ibv_asyncwatch jq
	in_lab 5 1 --network="$1" --pcap=all.pcap --snaplen=128 send_to_h1 "${@:2}"
	drop_lateness_warnings
	softnic decode --json all.pcap >decode.json
	softnic decode all.pcap | xargs -0 | tr -s ' \n' ' ' >decode.out
	expect_match 'Incast.* [34] hosts congest the path to 198.18.0.1 ' decode.out
}

# at_h1 MEMBER: print that member of the port to h1.
at_h1() {
	jq ".switches[0].ports[] | select(.address == \"198.18.0.1\") | .$1" status.json
}

# expect_lanes LANE...: the page of the capture shows something in each of these lanes.
expect_lanes() {
	need chromium
	check page has_lanes all.pcap "$@"
}

pfc_loses_nothing() {
	incast rate=20M,buffer=128K,pfc,cc=none -n 50
	expect_equal "the drops" "$(jq '[.switches[0].ports[].drops] | add' status.json)" 0
	expect_within "the pauses" "$(at_h1 pauses)" 12 1e9
	expect_within "the longest queue" "$(at_h1 max_queue_bytes)" $((96 << 10)) $((256 << 10))
	expect_equal "the losses" "$(jq '[.problems[] | select(.kind == "loss")] | length' decode.json)" 0
	expect_match 'Paused by flow control.* 02:01:c6:12:00:0[2-5] paused priority 0' decode.out
	expect_match 'stalls by pause frames' decode.out
	need tshark
	tshark -n -r all.pcap -Y 'macc.opcode == 0x101' -T fields -e macc.cbfc.pause_time.c0 >quanta 2>tshark.err
	expect_within "the XOFF frames" "$(grep -c '^65535$' quanta)" "$(at_h1 pauses)" 1e9
	expect_match '^0$' quanta
	expect_lanes pause stall other
}
TIME_LIMIT=180 add_test incast/pfc pfc_loses_nothing

a_small_buffer_causes_go_back_n() {
	incast rate=20M,buffer=32K,cc=none -D 4 -f 0 -s 16384 -t 4 -Q 1 -u 14
	expect_within "the drops" "$(at_h1 drops)" 100 1e9
	expect_within "the longest queue" "$(at_h1 max_queue_bytes)" $((28 << 10)) $((32 << 10))
	expect_match 'NAKs for lost packets' decode.out
	expect_match 'packets resent' decode.out
	expect_lanes loss other
}
TIME_LIMIT=180 add_test incast/drops a_small_buffer_causes_go_back_n

marks_are_answered() {
	incast rate=20M,buffer=256K,ecn=8K:32K,pfc -n 50
	need tshark
	expect_equal "the captured marks" \
		"$(tshark -n -r all.pcap -Y 'ip.dsfield.ecn == 3' 2>tshark.err | wc -l)" "$(at_h1 marks)"
	expect_match 'with [0-9,]+ marks and [1-9][0-9,]* CNPs' decode.out
	expect_lanes mark cnp other
}
TIME_LIMIT=180 add_test incast/ecn marks_are_answered

# A round trip takes at least 10 ms, in which at most DEPTH messages of 4 KiB complete.
depth_limits_a_long_path() {
	perftest ib_write_bw $((20 * $1)) -s 4096 -t "$1" -Q 1 -N --report_gbits
	expect_within "the rate in Mb/s" "$(reported_mbps client.out)" 0.001 "$2"
}
add_test delay/depth-4 with_network rate=100M,delay=5ms depth_limits_a_long_path 4 13.2
add_test delay/depth-128 with_network rate=100M,delay=5ms depth_limits_a_long_path 128 99

# mckey destroys its QP as soon as it has posted its datagrams, which still wait for the link.
multicast_arrives() {
	local mckey=(softnic run "${OPTIONS[@]}" -- mckey -m 239.1.2.3 -C 20 -b 127.0.0.1)
	need mckey
	start receiver "${mckey[@]}"
	run sender "${mckey[@]}" -s
	finish receiver
	expect_match '^data transfers complete' receiver.out
}
TIME_LIMIT=30 add_test multicast with_network delay=1ms multicast_arrives

# The 16 MB in the switch take 0.65 s at the link's rate. Lateness can leave fewer of them there,
# but only by delaying the client for most of the second of delay.
exit_after_send() {
	pair exit-after-send
	expect_within "the exit's duration in us" $((${EPOCHREALTIME/./} - $(<client.out))) 200000 1e9
}
add_test exit-after-send with_network rate=200M,delay=1s exit_after_send

on_efa() {
	OPTIONS+=(--profile efa)
	perftest ib_send_bw 200 -c SRD -s 4096 -x 0 -N --report_gbits
	expect_within "the rate in Mb/s" "$(reported_mbps client.out)" 0.001 99
}
add_test efa with_network rate=100M,delay=1ms,ecn on_efa

# No machine moves small messages at 400 Gb/s.
too_high_a_rate_is_reported() {
	need ib_write_bw
	OPTIONS+=(--network rate=400G)
	pair ib_write_bw -F -D 3 -f 0 -s 8192
	expect_explanation client '--network: this machine cannot keep up with 400000 Mb/s'
	drop_lateness_warnings
}
add_test too-fast too_high_a_rate_is_reported
