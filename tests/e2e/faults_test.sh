# shellcheck shell=bash
# --fault, with stock programs on real links.

# shellcheck source=tests/harness/shell/efa.sh
source "$SRCDIR/tests/harness/shell/efa.sh"

EVERY_FAULT=(--fault drop=2% --fault duplicate=2% --fault reorder=2% --fault corrupt=2%)

# expect_injected FILE NAME...: --verbose has counted some of each.
expect_injected() {
	local name
	for name in "${@:2}"; do expect_match "^softnic: .*counters:.* injected_$name=[1-9]" "$1"; done
}

under_every_fault() {
	OPTIONS+=("${EVERY_FAULT[@]}")
	SERVER_OPTIONS+=(--seed 1)
	CLIENT_OPTIONS+=(--verbose --log client.log)
	"$@"
	expect_injected client.log drops duplicates reorders corruptions
	expect_match 'counters:.* bad_icrc=[1-9]' client.log
}

has_cm_listener() {
	kill -0 "${PIDS[server]}" 2>/dev/null || fail "the server ended before it listened"
	cm-listens "${PIDS[server]}"
}

# rping_pair COUNT: with -V, the client compares what it gets back.
rping_pair() {
	need rping
	start server softnic run "${OPTIONS[@]}" "${SERVER_OPTIONS[@]}" -- \
		rping -s -a "$SERVER_ADDRESS" -C "$1" -V -S 20000
	wait_until has_cm_listener
	start_client rping -c -C "$1" -V -v -S 20000 -a
	finish_pair
	expect_count "$1" '^ping data: rdma-ping-[0-9]+: ' client.out
}

for io in shm sockets; do
	add_test "every-fault/compare/$io" with_io "$io" under_every_fault compare -s 64K \
		--only send,write-imm,read,atomics,fence,pipeline,reads,psn-wrap,duplex
	add_test "every-fault/rping/$io" with_io "$io" under_every_fault rping_pair 50
done

# The peer need not be softnic, so one end can bring faults on both directions.
from_one_end() {
	CLIENT_OPTIONS+=(--fault 'drop=2%,dir=in; corrupt=2%,dir=in; reorder=2%,dir=in'
		--fault 'duplicate=2%,dir=in' --verbose --log client.log)
	compare -s 64K --only send,read
	expect_injected client.log drops duplicates reorders corruptions
	expect_match 'counters:.* bad_icrc=[1-9]' client.log
}
add_test inbound/veth on_veth from_one_end

# packets FILTER FIELD...: of all.pcap.
packets() {
	local fields=("${@:2}")
	tshark -n -r all.pcap -Y "$1" -T fields "${fields[@]/#/-e}" 2>>tshark.err
}

cm_messages_are_hit_too() {
	need tshark
	OPTIONS+=(--pcap all.pcap --fault 'duplicate,opcode=cm-req+cm-rep'
		--fault 'delay=20ms,opcode=cm-rep')
	rping_pair 1
	packets infiniband.mad infiniband.mad.attributeid frame.time_relative >mads
	expect_count 2 '^0x0010' mads
	awk '$1 == "0x0013" { replies++; early += $2 < 0.02 } END { exit early || replies < 2 }' mads ||
		fail "the REPs were not late and doubled: $(<mads)"
}
add_test cm cm_messages_are_hit_too

# The capture shows what the receiver got.
captured_as_received() {
	need tshark
	OPTIONS+=(--pcap all.pcap)
	CLIENT_OPTIONS+=(--fault 'drop,opcode=send,nth=2' --fault 'duplicate,opcode=send,nth=3'
		--fault 'corrupt,opcode=send,nth=4')
	pair ibv_rc_pingpong -g 0 -n 1 -s 4096 -m 1024
	local qpn psn
	read -r qpn psn < <(packets infiniband infiniband.bth.{destqp,psn})
	packets "infiniband.bth.destqp == $qpn && infiniband.bth.opcode < 17" infiniband.bth.psn >psns
	expect_equal "the packets" "$(awk -v first="$psn" '{ print ($1 - first + 2^24) % 2^24 }' psns |
		sed -n 1,7p | xargs)" '0 2 2 3 1 2 3'
	run_to_status 1 icrc check-icrc all.pcap
	expect_match '\b1 wrong' icrc.out
}
add_test capture/shm with_io shm captured_as_received
add_test capture/udp with_io sockets captured_as_received

# picks NAME SEED: which of 300 SENDs are duplicated, counted from the first PSN.
picks() {
	CLIENT_OPTIONS=(--fault 'duplicate=5%,opcode=send' --seed "$2" --verbose --log "$1.log")
	PAIR=$1 pair ibv_rc_pingpong -g 0 -n 300 -s 64
	local first psn
	first=$(grep -oP 'local address:.* PSN \K0x[0-9a-f]+' "client$1.out")
	grep -oP 'duplicates RC_SEND_ONLY with PSN \K\w+' "$1.log" | while read -r psn; do
		echo $(((psn - first) & 0xffffff))
	done >"$1.picks"
	[[ -s $1.picks ]] || fail "nothing was picked"
}

a_seed_repeats() {
	picks first 42
	with_io sockets picks again 42
	picks other 43
	cmp first.picks again.picks
	! cmp -s first.picks other.picks || fail "the seed has no effect"
}
add_test seed a_seed_repeats

a_qp_fails() {
	CLIENT_OPTIONS+=(--fault 'qp-error,after=100')
	start_server ibv_rc_pingpong -g 0
	start_client ibv_rc_pingpong -g 0
	finish client 1
	expect_match 'Failed status Work Request Flushed Error' client.err
	expect_explanation client 'QP 0x[0-9a-f]+: --fault: IBV_EVENT_QP_FATAL'
	may_explain server
}
add_test qp-error a_qp_fails

the_port_goes_down() {
	need ibv_asyncwatch
	start watch softnic run --fault 'port-down,after=500ms,for=100ms' -- ibv_asyncwatch -d softnic0
	wait_until grep -q IBV_EVENT_PORT_ACTIVE watch.out
	expect_equal "the events" "$(grep -o 'IBV_EVENT.*' watch.out | xargs)" \
		'IBV_EVENT_PORT_ERR (10), port 1 IBV_EVENT_PORT_ACTIVE (9), port 1'
	may_explain watch
}
add_test port-down/events the_port_goes_down

the_port_says_that_it_is_down() {
	need ibv_devinfo python3
	run devinfo softnic run --fault port-down -- ibv_devinfo -v -d softnic0
	expect_match 'state:\s+PORT_DOWN' devinfo.out
	run sysfs softnic run --fault port-down -- python3 -c 'import ctypes as c
verbs = c.CDLL("libibverbs.so.1")
verbs.ibv_get_device_list.restype = c.POINTER(c.c_void_p)
verbs.ibv_open_device(c.c_void_p(verbs.ibv_get_device_list(None)[0]))
print(open("/sys/class/infiniband/softnic0/ports/1/state").read())'
	expect_match '^1: DOWN$' sysfs.out
	may_explain devinfo sysfs
}
add_test port-down/state the_port_says_that_it_is_down

srd_under_every_fault() {
	OPTIONS+=(--profile efa)
	efa_pingpong -e rdm -c -I 20 -S 100000
	expect_match '^97k +20 +=20 ' client.out
}
add_test every-fault/efa under_every_fault srd_under_every_fault

# With no iteration, each end exits after the other's closing message. On efa-direct nothing else
# is exchanged, so the server is gone before the client's delayed resend arrives.
the_last_srd_ack_is_lost() {
	need fi_pingpong
	export FI_EFA_ENABLE_SHM_TRANSFER=0
	OPTIONS+=(--profile efa)
	SERVER_OPTIONS+=(--fault 'drop,opcode=ack,nth=1' --verbose --log server.log)
	CLIENT_OPTIONS+=(--fault 'delay=30ms,opcode=send')
	TCP_PORT=47592 pair fi_pingpong -p efa -e rdm -I 0 -S 64
	expect_injected server.log drops
	# The other fabric sends a handshake, which may come too late. libfabric ignores that failure.
	! grep -Ehv '^softnic: .*\(SEND of [0-9]{2} bytes\) fails' client.err || fail "the client complained"
	may_explain client
}
add_test last-ack/efa the_last_srd_ack_is_lost

a_short_outage_is_survived() {
	CLIENT_OPTIONS+=(--fault 'port-down,after=20,for=100ms')
	compare -s 64K --only send,read
	expect_count 2 '^softnic: --fault: the port ' client.err
	may_explain client
}
add_test port-down/survived a_short_outage_is_survived

rules_add_up_and_replace_inherited_ones() {
	run program env SOFTNIC_FAULT=corrupt softnic run --fault drop=1% --fault delay=1ms -- \
		printenv SOFTNIC_FAULT
	expect_equal "the variable" "$(<program.out)" 'drop=1%;delay=1ms'
}
add_test options rules_add_up_and_replace_inherited_ones

# refused PATTERN COMMAND...
refused() {
	run_to_status 125 softnic "${@:2}" touch ran
	expect_explanation softnic "$1"
	[[ ! -e ran ]] || fail "it went on all the same"
}
add_test refused/option refused "--fault is 'loss=2%'; it must be one of drop.* or port-down, and" \
	softnic run --fault drop=1% --fault loss=2%
add_test refused/variable refused "SOFTNIC_FAULT is 'drop,opcode=akc'; it must .* joined by \+$" \
	env SOFTNIC_FAULT=drop,opcode=akc softnic run
