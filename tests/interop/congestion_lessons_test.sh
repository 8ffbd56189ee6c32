# shellcheck shell=bash
# The lessons on congestion. Their rates depend on the machine, so these check their packets.

# congestion_lesson NAME: it must succeed, and softnic may only say that the machine is too slow.
congestion_lesson() {
	need jq
	run demo softnic demo "$1" --pcap demo.pcap --snaplen 128
	may_explain demo
	expect_equal "what softnic said" "$(grep -v 'cannot keep up' demo.err)" ""
	expect_match '^Every WRITE succeeded, and all data is right' demo.out
	expect_match '^Problems$' demo.out
	expect_count 0 '^Story$' demo.out
	softnic decode --json demo.pcap >demo.json
}

# expect_problem KIND true|false
expect_problem() {
	expect_equal "whether the capture has the problem $1" \
		"$(jq --arg kind "$1" 'any(.problems[]; .kind == $kind)' demo.json)" "$2"
}

incast() {
	congestion_lesson incast
	expect_problem loss true
	expect_problem pause false
}
add_test incast incast

pfc_victim() {
	congestion_lesson pfc-victim
	expect_problem pause true
	expect_problem loss false
	expect_equal "the CNPs" "$(jq '[.connections[].ends[].cnps_sent] | add' demo.json)" 0
}
add_test pfc-victim pfc_victim

# The four flows into the incast get CNPs, and the victim gets none.
dcqcn() {
	congestion_lesson dcqcn
	expect_problem incast true
	expect_problem loss false
	expect_equal "which connections have CNPs" \
		"$(jq -c '[.connections[] | any(.ends[]; .cnps_sent > 0)]' demo.json)" \
		'[false,true,true,true,true]'
}
add_test dcqcn dcqcn
