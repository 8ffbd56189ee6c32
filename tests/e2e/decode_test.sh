# shellcheck shell=bash
# softnic decode. The checks are in decode/.

# shellcheck source=tests/harness/shell/efa.sh
source "$SRCDIR/tests/harness/shell/efa.sh"
# shellcheck source=tests/harness/shell/decode.sh
source "$SRCDIR/tests/harness/shell/decode.sh"

# with TOOL COMMAND...
with() {
	need "$1"
	"${@:2}"
}

add_test answer-key check references answer_key
add_test tshark/references with tshark check references tshark
add_test editcap with editcap check references editcap
add_test framings check references framings
add_test healthy-in-part check references healthy_in_part
for name in problems pairing identical_connections batches filters folding hostile_text long_names refusals; do
	add_test "${name/_/-}" check scenarios "$name"
done
for name in pauses marks incast_without_marks incast_of_reads incast_of_datagrams dscp percentiles filters; do
	add_test "congestion/${name//_/-}" check congestion "$name"
done
for name in compressed containers overwriting tunnels native tenants reruns; do
	add_test "formats/$name" check formats "$name"
done
add_test tshark/tunnels with tshark check formats tunnels_agree_with_tshark
add_test tshark/native with tshark check formats native_agrees_with_tshark

for name in one_point two_readings loopback early_answers two_points three_points clocks; do
	add_test "evidence/${name/_/-}" check evidence "$name"
done
for name in dead_return_path unreliable_loss black_hole only_resendings gaps_explained; do
	add_test "evidence/${name//_/-}" check evidence "$name"
done
add_test evidence/damaged-captures check evidence damaged_captures 1 30
add_test evidence/mergecap with mergecap check evidence mergecap

# This test belongs to the unit suite, which CI runs under ASan and UBSan too.
PREFIX=unit/decode add_test fuzz check fuzz 1 200
PREFIX=unit/decode add_test fuzz-several-files check evidence mutants 1 30

every_opcode_agrees_with_tshark() {
	need tshark
	OPTIONS+=(--pcap all.pcap)
	compare -s 4K -m 1024 --only send,send-imm,write,write-imm,read,atomics,ud
	check live agree_with_tshark all.pcap
}
add_test tshark/own every_opcode_agrees_with_tshark

# has_captured MARKER
has_captured() {
	echo "$1" >/dev/udp/127.0.0.1/9
	grep -q "$1" raw.pcap
}

# healthy_on INTERFACE COMMAND...: the kernel's capture decodes to the same operations as our own.
healthy_on() {
	need_namespaces
	need dumpcap
	dumpcap -q -P -B 64 -i "$1" -f 'udp dst port 4791 or udp dst port 9' -w - >raw.pcap 2>dumpcap.log &
	local dumpcap=$!
	wait_until has_captured start-of-test
	OPTIONS+=(--link udp --pcap own.pcap)
	"${@:2}"
	wait_until has_captured end-of-test
	kill $dumpcap
	wait $dumpcap
	check live healthy own.pcap raw.pcap
}

# A long timeout, so that a loaded machine resends nothing.
writes_on_eight_qps() {
	need ib_write_bw
	pair ib_write_bw -F -n 20 -u 20 -q 8 -s 9000
	expect_match '^ *9000\s+160\s+[0-9.]+\s' client.out
}
add_test healthy/writes healthy_on lo writes_on_eight_qps
add_test healthy/reads healthy_on any perftest ib_read_bw 20 -u 20 -m 1024 -s 20000

# under FAULT TOOL VERB KIND...
under() {
	OPTIONS+=(--pcap out.pcap --fault "$1")
	perftest "$2" 60 -s 5000 -m 1024
	check live recovers out.pcap "$3" 60 5000 "${@:4}"
}
add_test faults/drop under drop=3%,opcode=write ib_write_bw WRITE loss
add_test faults/corrupt under corrupt=3%,opcode=write ib_write_bw WRITE bad_icrc loss
add_test faults/reorder under reorder=3%,opcode=write ib_write_bw WRITE reorder
add_test faults/drop-response under drop=3%,opcode=read-response ib_read_bw READ response_loss
add_test faults/reorder-response under reorder=3%,opcode=read-response ib_read_bw READ response_loss

srd_is_reported_in_messages() {
	export FI_EFA_USE_DEVICE_RDMA=1
	OPTIONS+=(--profile efa --pcap out.pcap --verbose --log nic.log)
	efa_pingpong -e rdm -I 2 -S 2000000
	expect_match 'counters:' nic.log
	check live srd out.pcap 4 2000000 nic.log
}
add_test srd srd_is_reported_in_messages
