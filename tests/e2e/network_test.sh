# shellcheck shell=bash
# --network, with stock programs on real links. A loaded machine makes packets late, so these tests
# assert only what lateness cannot break. tests/interop/network_test.sh has the longer ones.

# shellcheck source=tests/harness/shell/transfer.sh
source "$SRCDIR/tests/harness/shell/transfer.sh"
# shellcheck source=tests/harness/shell/network.sh
source "$SRCDIR/tests/harness/shell/network.sh"

bad_values_are_refused() {
	run_to_status 125 unknown softnic run --network speed=1G -- true
	expect_explanation unknown "--network: 'speed=1G' is unknown; the parts are rate, "
	run_to_status 125 sum softnic env --network buffer=64K --network ecn=30K:120K
	expect_explanation sum "--network: ecn's upper threshold, 120K, is above the buffer, 64K"
	run_to_status 125 variable env SOFTNIC_NETWORK=rate=5 softnic run -- true
	expect_explanation variable "SOFTNIC_NETWORK: 'rate=5' is wrong: .* from 1M to 400G"
	run env softnic env --network rate=1G --network pfc
	expect_match 'SOFTNIC_NETWORK=.?rate=1G,pfc' env.out
}
add_test bad-values bad_values_are_refused

# is_no_faster TOOL
is_no_faster() {
	perftest "$1" 20 -s 32768 --report_gbits -N
	expect_within "the rate in Mb/s" "$(reported_mbps client.out)" 0.001 99
}
add_test_everywhere rate/write with_network rate=100M is_no_faster ib_write_bw
add_test rate/read with_network rate=100M is_no_faster ib_read_bw

# ib_send_lat reports half of a round trip.
every_packet_is_delayed() {
	perftest ib_send_lat 10
	expect_within "the least latency in us" "$(awk '$1 == 2 { print $3 }' client.out)" 1000 1e9
}
add_test delay with_network delay=2ms every_packet_is_delayed

FAST=rate=1G,delay=50us,ecn,pfc
CASES=send,write-imm,read,atomics,duplex,ud

add_test_per_link compare with_network "$FAST" compare -s 16K --only "$CASES"
add_test_per_link rdma-cm with_network "$FAST" transfer cm-transfer

on_profile_with_cm() {
	OPTIONS+=(--profile "$1")
	transfer cm-transfer
}
add_test profile/connectx5 with_network "$FAST" on_profile_with_cm connectx5
add_test profile/connectx5-ib with_network "$FAST" on_profile_with_cm connectx5-ib

# A corrupted packet must still have a wrong ICRC when the switch lets it go.
under_faults() {
	OPTIONS+=(--fault 'drop=2%; duplicate=2%; reorder=2%; corrupt=4%')
	CLIENT_OPTIONS+=(--verbose --log client.log)
	compare -s 16K --only send,read
	expect_match 'counters:.* bad_icrc=[1-9]' client.log
}
add_test_per_link faults with_network "$FAST" under_faults

# exit_after_recv WAY [STATUS]: the receiver ends while its ACK is in the switch.
exit_after_recv() {
	start_server exit-after-recv --how "$1"
	start_client exit-after-recv
	finish client
	finish server "${2-0}"
	expect_match '^the last send completed with success' client.out
}
for way in _exit exit exec destroy; do
	add_test "exit-after-recv/$way" with_network delay=200us exit_after_recv "$way"
done
add_test_everywhere exit-after-recv/kill with_network delay=200us exit_after_recv kill 137

each_packet_is_captured_once() {
	OPTIONS+=(--pcap all.pcap)
	CLIENT_OPTIONS+=(--fault 'duplicate,opcode=send,nth=2')
	pair ibv_rc_pingpong -g 0 -n 2 -s 4096 -m 1024 -e
	run icrc check-icrc all.pcap
	need tshark
	tshark -n -r all.pcap -Y 'infiniband.bth.opcode < 17' -T fields -e ip.dsfield.ecn >sends 2>tshark.err
	expect_count 17 '^2$' sends
}
add_test_per_link capture with_network rate=1G,ecn each_packet_is_captured_once

has_sent() {
	# shellcheck disable=SC2154 # from lib.sh
	"${as_user[@]}" softnic status --json >status.json
	[[ $(jq '[.switches[0].ports[]?.packets] | length == 2 and min > 0' status.json) == true ]]
}

status_shows_the_ports() {
	local spec=rate=10M,delay=0ms,buffer=64K,cc=window
	need ib_write_bw jq
	start_server ib_write_bw -F -s 4096 --run_infinitely
	start_client ib_write_bw -F -s 4096 --run_infinitely
	wait_until has_sent
	run status softnic status
	kill "${PIDS[client]}" "${PIDS[server]}"
	expect_count 2 "^  network   $spec$" status.out
	expect_count 2 '^    rate      10.0 Mb/s, the line rate$' status.out
	expect_count 1 "^switch $spec$" status.out
	expect_count 2 '^  port to 127.0.0.1(, return path)?$' status.out
	expect_count 2 '^    queue +[0-9.]+ Mb/s, [0-9]+ bytes queued .* 0 drops, 0 marks, 0 pauses$' status.out
	expect_equal "the JSON" "$(jq -c '[.switches[].network, ([.processes[].qps[].rate_bps] | unique),
		[.switches[].ports[].return_path]]' status.json)" "[\"$spec\",[10000000],[false,true]]"
	may_explain client server
}
add_test status with_network rate=10M status_shows_the_ports
