# shellcheck shell=bash
# softnic demo: each lesson's outcome and packets, the samples, and the installed sources.

# shellcheck source=tests/harness/shell/manual.sh
source "$SRCDIR/tests/harness/shell/manual.sh"

lessons() {
	softnic demo --list | awk '{ print $2 }'
}

# packets FILE [CONDITION]: the opcodes of those that meet a condition of jq's, on one line.
packets() {
	softnic decode --json --packets "$1" | jq -r "[.packets[] | select(${2:-true}).name] | join(\" \")"
}

# An ACK may serve several requests, and load may cause a resend. So both are left out here.
FIRST_SENDINGS='.name != "RC_ACK" and (.resent | not)'
NAK='.name == "RC_ACK" and .syndrome'

# expect_packets OPCODE...: of $capture
expect_packets() {
	expect_equal "the packets of $capture" "$(packets "$capture" "$FIRST_SENDINGS")" "$*"
}

# expect_facts FILTER WANTED: of $capture
expect_facts() {
	expect_equal "$1 of $capture" "$(softnic decode --json --packets "$capture" | jq -c "$1")" "$2"
}

expect_no_problem() {
	expect_facts .problems '[]'
}

## What each lesson must put on the wire. Its sample must pass too.

wire_first_exchange() {
	expect_packets RC_SEND_ONLY RC_WRITE_{FIRST,MIDDLE,LAST} RC_READ_REQUEST \
		RC_READ_RESPONSE_{FIRST,MIDDLE,LAST} RC_FETCH_ADD RC_ATOMIC_ACK
}

wire_qp_states() {
	expect_packets RC_SEND_ONLY
}

wire_send_recv() {
	expect_packets RC_SEND_{ONLY,ONLY,FIRST,LAST}
	expect_facts '[.operations[].bytes]' '[5,1024,1500]'
	expect_no_problem
}

wire_client_server() {
	expect_facts '[.cm[].text | split(":")[0]] | unique' '["CM DREP","CM DREQ","CM REP","CM REQ","CM RTU"]'
	expect_facts '[.operations[].bytes]' '[5,5,13,13,7,7]'
	grep -qa 'REMOTE MEMORY' "$capture" || fail "the reply is not on the wire"
}

wire_sge_lists() {
	expect_packets RC_SEND_ONLY
	grep -qa 'PUT:scatter and gather:END' "$capture" || fail "the pieces were not joined"
}

wire_write_imm() {
	expect_packets RC_WRITE_{FIRST,LAST,FIRST,LAST_IMM}
	expect_no_problem
}

wire_read() {
	expect_packets RC_READ_{REQUEST,RESPONSE_ONLY,REQUEST} RC_READ_RESPONSE_{FIRST,MIDDLE,LAST}
	expect_facts '[.operations[].bytes]' '[8,2500]'
}

wire_atomics() {
	expect_facts '[.operations[] | [.connection, .verb[:1], .original[-1:]] | join("")]' \
		'["1F7","2F8","1C0","2C1","1C1","2C0"]'
	expect_no_problem
}

# Neither of the two sends that are refused leaves.
wire_inline_signaling() {
	expect_packets RC_SEND_ONLY{,,,,,,,,,,,}
	expect_facts '[.operations[].bytes] | unique' '[8]'
}

wire_comp_channel() {
	expect_facts "[.packets[] | select($FIRST_SENDINGS) | .solicited == true] | [length, indices(true)]" '[9,[5]]'
}

wire_ud() {
	expect_facts '[.packets[] | [.name, .from, .payload_bytes]]' \
		'[["UD_SEND_ONLY",0,13],["UD_SEND_ONLY",1,11]]'
}

# Syndrome 54 is an RNR NAK with timer code 22. The late receive comes after any number of them.
wire_rnr() {
	expect_facts "[.packets[] | select($NAK == 54).connection] | [.[0], map(select(. == 2))]" \
		'[1,[2,2,2]]'
	expect_facts '[.operations[].outcome == "completed"]' '[true,false]'
}

# The messages with immediate data return the credits. A syndrome below 32 is an ACK.
wire_credits() {
	expect_packets RC_SEND_ONLY{,,,,_IMM,,,_IMM,,,_IMM,_IMM}
	expect_facts "[.packets[] | select($NAK >= 32)]" '[]'
}

wire_srq() {
	expect_facts '[.operations[].connection]' '[1,2,3,2,2,2]'
	expect_facts "[.packets[] | select($NAK >= 32)]" '[]'
}

# Syndrome 96 is a sequence NAK.
wire_loss() {
	expect_facts '[.packets[:3][].name]' '["RC_FETCH_ADD","RC_FETCH_ADD","RC_ATOMIC_ACK"]'
	expect_facts "[.packets[] | select($NAK == 96).psn]" "[$((0x103))]"
	expect_facts '[.operations[] | .outcome, .resent_packets > 0]' \
		'["completed",true,"completed",true]'
}

# Syndrome 98 is a remote-access NAK. The flushed WRITE never leaves.
wire_wrong_key() {
	expect_packets RC_WRITE_{ONLY,ONLY}
	expect_facts "[.packets[] | select($NAK == 98).psn]" "[$((0x101))]"
}

wire_rdma_cm() {
	expect_facts '[.cm[].text | split(":")[0]]' '["CM REQ","CM REP","CM RTU","CM DREQ","CM DREP"]'
	expect_facts '[.operations[] | .verb, .bytes]' '["SEND",22]'
	expect_no_problem
}

# There are 220 round trips, and seven runs of 128 WRITEs. Two of the counts include a warm-up.
wire_measuring() {
	expect_facts '[.operations[] | [.verb, .bytes, .outcome]] | group_by(.) | map(.[0] + [length] | join(" "))' \
		'["SEND 8 completed 440","WRITE 64 completed 256","WRITE 512 completed 256","WRITE 4096 completed 384"]'
}

# Rail 0 is connected twice, and rail 1 once.
wire_failover() {
	expect_facts '[.cm[].text | select(startswith("CM REP"))] | length' 3
	expect_facts '[.connections[].transport]' '["RC","RC","RC"]'
	expect_facts '[.operations[].connection] | unique | length' 3
}

wire_fabric_cq_data() {
	expect_facts '[.connections[].transport]' '["UD","RC"]'
	expect_equal "the copies of the text" "$(grep -oa 'Hello, fabric!' "$capture" | wc -l)" 2
}

## What each must say, to demo.out and demo.err.

says_first_exchange() {
	expect_match 'found the greeting, the 2500 bytes and a counter of 42' demo.out
}

says_qp_states() {
	expect_explanation demo 'cannot go from RESET to RTS'
	expect_equal "the states" "$(sed -n 's/^QP .* is in //p' demo.out | xargs)" \
		'INIT. RTR. INIT. RTR. RTS. ERR. RESET.'
}

says_send_recv() {
	expect_match "wr_id 2 holds 1500 bytes of 'c'" demo.out
	expect_match 'one completion, for wr_id 2' demo.out
}

says_client_server() {
	expect_match '^Client: sent "remote memory", and got "REMOTE MEMORY"' demo.out
	expect_count 3 '^Server: got ' demo.out
	expect_match '^Server: the client has disconnected' demo.out
}

says_sge_lists() {
	expect_match 'got 26 bytes, as "PUT:scatter" " and gather:END"' demo.out
}

says_write_imm() {
	expect_match 'immediate data 2, byte_len 1500' demo.out
}

says_read() {
	expect_match 'read the value, "wxyzabcdef' demo.out
}

says_atomics() {
	expect_match 'the next ticket is 9, and client 2 has the lock' demo.out
}

says_inline_signaling() {
	may_explain demo
	expect_count 2 '^softnic:' demo.err
	expect_match '^softnic: .* 33 inline bytes' demo.err
	expect_match '^softnic: .* full of 4 unsignaled requests' demo.err
	expect_count 2 'the completion of send [48] frees 4 slots' demo.out
	expect_match '4 unsignaled sends have all arrived, but the next gets ENOMEM' demo.out
}

says_comp_channel() {
	expect_equal "the completions and events" "$(awk '/^(Not a|A)rmed/ { print $(NF - 1) ":" $NF }' demo.out | xargs)" \
		'1:0 3:1 1:0 1:1'
	expect_match '^Receiver: waited [0-9]+ ms for 3 messages' demo.out
}

says_ud() {
	expect_match 'byte_len is 53, .* At offset 40: "Who is there\?"' demo.out
	expect_match 'an IPv4 header, from 127.0.0.1' demo.out
}

says_rnr() {
	expect_explanation demo 'IBV_WC_RNR_RETRY_EXC_ERR.* no receive was posted .* in 3 tries'
	expect_match 'posts a receive at last, and gets "anyone home\?"' demo.out
}

says_credits() {
	expect_count 3 'has 0 credits left' demo.out
	expect_match 'all 8 messages found a receive, and all 4 credits are back' demo.out
}

says_srq() {
	expect_equal "the senders" "$(sed -n 's/.* from client \(.\),.*/\1/p' demo.out | xargs)" '0 1 2 1 1 1'
	expect_count 2 'got the event "SRQ limit reached"' demo.out
}

says_loss() {
	expect_match 'The counter went from 41 to 42' demo.out
	expect_count 3 '^The device.s count of .* rose by [1-9]' demo.out
}

says_wrong_key() {
	may_explain demo
	expect_count 2 '^softnic:' demo.err
	expect_match '^softnic: .*remote-access NAK.* was deregistered' demo.err
	expect_match '^softnic: .*wr_id 2 .*IBV_WC_REM_ACCESS_ERR' demo.err
	expect_match 'got the event "local access violation' demo.out
	expect_match 'still holds "welcome"' demo.out
}

says_rdma_cm() {
	expect_count 2 'RDMA_CM_EVENT_ESTABLISHED' demo.out
	expect_count 2 'RDMA_CM_EVENT_DISCONNECTED' demo.out
}

says_measuring() {
	expect_match '^least [0-9.]+ us, median [0-9.]+ us, 99th percentile [0-9.]+ us' demo.out
	expect_count 3 '^ +(64|512|4096)( +[0-9.]+){2}$' demo.out
	expect_match 'all data is right' demo.out
	expect_match 'not those of RDMA hardware' demo.out
	expect_count 0 '^Story$' demo.out
}

says_failover() {
	may_explain demo
	expect_count 2 '^softnic: softnic0: --fault: the port ' demo.err
	expect_equal "the rails" "$(sed -n 's/.*the data takes rail //p' demo.out | xargs)" '0. 1. 0.'
	expect_match '^Receiver: all [0-9]+ blocks are right' demo.out
}

says_fabric_cq_data() {
	expect_match 'FI_RECV \| FI_REMOTE_CQ_DATA, data 0x1111' demo.out
	expect_match 'FI_REMOTE_WRITE \| FI_REMOTE_CQ_DATA, data 0x2222' demo.out
}

# lesson NAME [OPTION]...
lesson() {
	local capture=demo.pcap
	need jq
	run demo softnic demo "$1" --pcap $capture "${@:2}"
	expect_match '^[0-9,]+ RoCEv2 packets in ' demo.out
	"says_${1//-/_}"
	"wire_${1//-/_}"
}

LESSONS=(first-exchange qp-states send-recv client-server sge-lists write-imm read atomics
	inline-signaling comp-channel ud rnr credits srq loss wrong-key rdma-cm measuring failover
	fabric-cq-data)
for name in "${LESSONS[@]:0:${#LESSONS[@]}-1}"; do add_test "$name" lesson "$name"; done
add_test fabric-cq-data with_part libfabric lesson fabric-cq-data

# 127.0.0.1 earns rdma_cm a warning, since no hardware has it. So this host gets another address.
under_check() {
	local name
	need_part libfabric
	make_peer
	ip link add rail1 type veth peer name rail1-peer
	printf '%s\n' 'address add 203.0.113.1/24 dev rail1' 'link set rail1 up' 'link set rail1-peer up' |
		ip -batch -
	for name in "${LESSONS[@]}"; do
		run "$name" softnic demo --check --netdev veth0,rail1 --log "$name.log" "$name"
		expect_count 0 'CHECK FAILED|check warning' "$name.log"
	done
	expect_match 'IBV_WC_REM_ACCESS_ERR' wrong-key.log
}
add_test under-check under_check

# The lessons on congestion take seconds, so tests/interop/congestion_lessons_test.sh runs them.
ALL_LESSONS=("${LESSONS[@]:0:${#LESSONS[@]}-1}" incast pfc-victim dcqcn fabric-cq-data)

list() {
	expect_equal "the lessons" "$(lessons | xargs)" "${ALL_LESSONS[*]}"
	expect_equal "the tutorial's numbers and lessons" \
		"$(sed -n 's/^## \([0-9]*\)\. .\([a-z-]*\).*/\1 \2/p' "$(checkout)/docs/tutorial.md")" \
		"$(softnic demo --list | awk '{ print $1, $2 }')"
	run_to_status 125 unknown softnic demo ../softnic-daemon
	expect_explanation unknown "there is no lesson '../softnic-daemon'"
	expect_equal "the list that follows" "$(sed 1d unknown.err)" "$(softnic demo --list)"
	run_to_status 125 two softnic demo read ud
	expect_explanation two 'one lesson at a time'
}
add_test list list

by_number() {
	local number count=${#ALL_LESSONS[@]}
	expect_equal "the numbers" "$(softnic demo --list | awk '{ print $1 }')" "$(seq "$count")"
	run demo softnic demo 3
	expect_match '^Lesson 3, send-recv: ' demo.out
	says_send_recv
	run_to_status 125 last softnic demo --profile connectx5-ib $((count - 1))
	expect_explanation last 'the lesson dcqcn needs RoCE'
	for number in 0 $((count + 1)) 4294967299 18446744073709551619; do
		run_to_status 125 "wrong-$number" softnic demo "$number"
		expect_explanation "wrong-$number" "no lesson $number; the lessons are numbered from 1 to $count,"
	done
	run_to_status 125 mixed softnic demo 3x
	expect_explanation mixed "there is no lesson '3x'"
}
add_test by-number by_number

# The two programs as a student runs them: each under its own softnic run, on the default port.
two_terminals() {
	local folder=$STAGE/build/lib/softnic
	run_to_status 1 early softnic run "${OPTIONS[@]}" -- "$folder/client" "$SERVER_ADDRESS"
	expect_match '^client: cannot connect: Connection refused' early.err
	may_explain early
	start server softnic run "${OPTIONS[@]}" -- "$folder/server"
	wait_until grep -q 'listening on port 7471' server.out
	start_client "$folder/client"
	finish_pair
	expect_count 3 '^Client: sent "[a-z ]+", and got "[A-Z ]+"' client.out
	expect_count 3 '^Server: got ' server.out
}
add_test two-terminals/loopback two_terminals
add_test two-terminals/veth on_veth two_terminals

nothing_lost() {
	run bare softnic run -- "$STAGE/build/lib/softnic/lesson-loss"
	expect_match 'nothing was lost' bare.out
}
add_test nothing-lost nothing_lost

# The user's rules replace the lesson's, and add up on both sides of its name.
own_faults() {
	run demo softnic demo --fault drop,opcode=write-first,nth=1 loss --fault duplicate,opcode=atomic
	expect_count 0 '^With --fault' demo.out
	expect_match 'repeated requests rose by [1-9]' demo.out
	expect_match 'PSN 0x101, sequence NAK' demo.out
}
add_test own-faults own_faults

failure() {
	run_to_status 125 demo softnic demo read --fault qp-error,after=1
	may_explain demo
	expect_match '^lesson-read: a request ended in "Work Request Flushed Error"' demo.err
	expect_match '^softnic: the lesson read failed' demo.err
	expect_match ' RC_READ_RESPONSE_ONLY ' demo.out
}
add_test failure failure

profiles() {
	local name
	need_part libfabric
	for name in "${LESSONS[@]}"; do
		run "$name" softnic demo --quiet --profile connectx5 "$name"
		[[ $name != fabric-cq-data ]] || continue
		run_to_status 125 "efa-$name" softnic demo --profile efa "$name"
		expect_explanation "efa-$name" "the lesson $name needs .*, which the profile efa lacks"
	done
	run efa softnic demo --profile efa fabric-cq-data
	expect_match 'data 0x2222. The buffer holds' efa.out
}
add_test profiles profiles

choice_of_device() {
	local name program
	need_part libfabric
	for name in first-exchange ud rdma-cm fabric-cq-data; do
		program=$STAGE/build/lib/softnic/lesson-$name
		run "$name" softnic run -- "$program" -d softnic0 -g 1
		run_to_status 1 "device-$name" softnic run -- "$program" -d absent0
		expect_match 'no RDMA device has that name|no provider fits' "device-$name.err"
		run_to_status 1 "gid-$name" softnic run --quiet -- "$program" -g 200
		expect_match 'no GID at that index|no provider fits' "gid-$name.err"
	done
}
add_test choice-of-device choice_of_device

samples() {
	local folder name capture count sampled
	need jq
	folder=$(checkout)/pcap_samples
	read -ra sampled <<<"${LESSONS[*]/measuring/}" # whose capture has megabytes
	expect_equal "the number of samples" "$(find "$folder" -name '*.pcap' | wc -l)" ${#sampled[@]}
	expect_count ${#sampled[@]} '\.pcap\)' "$folder/README.md"
	for name in "${sampled[@]}"; do
		capture=$folder/$name.pcap
		"wire_${name//-/_}"
		count=$(packets "$capture" .icrc_ok | wc -w)
		expect_match "^\| \[$name.pcap\]\($name.pcap\) \|.*\| $count \|" "$folder/README.md"
	done
}
add_test samples samples

# A student has only the installed sources, and the command that each gives.
installed_sources() {
	local name source
	need cc
	make -s -C "$BUILD" -o Makefile install prefix="$PWD/first"
	mv first moved
	run demo moved/bin/softnic demo ud
	source=$(sed -n 's/^The source: //p' demo.out)
	expect_equal "the source" "$source" "$(pwd -P)/moved/lib/softnic/examples/ud.c"
	run both moved/bin/softnic demo client-server
	expect_count 2 '^The source: .*/(server|client)\.c$' both.out
	cp -R "${source%/*}" mine
	# These two need no other file.
	mkdir alone
	cp mine/{server,client}.c alone
	(cd alone && sed -n 's/^ \* Build: //p' server.c client.c | sh -e && mv server client ../mine)
	for name in "${ALL_LESSONS[@]//-/_}"; do
		(cd mine && sed -n 's/^ \* Build: //p' "$name.c" | sh -e && [[ -x $name ]])
	done
	run mine softnic run -- mine/sge_lists
	expect_match 'got 26 bytes' mine.out
	run pair softnic run -- mine/client_server
	expect_match 'got "GOODBYE"' pair.out
}
add_test installed-sources installed_sources
