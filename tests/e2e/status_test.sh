# shellcheck shell=bash
# softnic status on stock programs. tests/verbs/status_test.c has the reasons for being stuck.

nobody_is_there() {
	need_namespaces
	run text softnic status
	expect_match '^None of your processes' text.out
	run json softnic status --json
	expect_equal "the JSON" "$(tr -d ' \n' <json.out)" '{"version":1,"interval_ms":250,"processes":[],"switches":[]}'
	run_to_status 125 pid softnic status 1
	expect_explanation pid 'no process 1 of yours'
	run_to_status 125 word softnic status --jsno
	expect_explanation word 'takes only --json and PIDs'
}
add_test nobody nobody_is_there

# shows PATTERN [ARGUMENT]...
shows() {
	# shellcheck disable=SC2154 # from lib.sh
	"${as_user[@]}" softnic status "${@:2}" >status.out
	grep -Eq -- "$1" status.out
}

a_pair_at_work_and_then_stopped() {
	start_server ibv_rc_pingpong -g 0 -n 1000000000 -e
	local server=${PIDS[server]}
	wait_until shows '^  QP 0x[0-9a-f]{6}  RC  INIT  idle$' "$server"
	expect_match '^    receives  500 pending of 512, 0 unpolled, 500 posted in all; CQ 0 of 511, armed' status.out
	start_client ibv_rc_pingpong -g 0 -n 1000000000 -e
	local client=${PIDS[client]}
	wait_until shows "RC  RTS  moving  to QP 0x[0-9a-f]{6} at 127.0.0.1, ibv_rc_pingpong\[$client\]" "$server"
	expect_match '^  counters  sent_packets=[1-9]' status.out
	expect_count 0 "^ibv_rc_pingpong\[$client\]" status.out
	kill -STOP "$client"
	wait_until shows 'STUCK +it is stopped, by a signal or a debugger' "$client"
	may_explain server client
}
add_test pair a_pair_at_work_and_then_stopped

a_name_stays_text() {
	need ibv_asyncwatch python3
	# shellcheck disable=SC2016 # for the inner shell
	start watch softnic run --port 5000 -- bash -c 'exec -a "$1" ibv_asyncwatch' - $'a\e[2J\n"\xff'
	wait_until shows '^a\?\[2J\?"\?\[[0-9]+\]' "${PIDS[watch]}" 2>/dev/null
	expect_match 'port 5000' status.out
	shows . --json "${PIDS[watch]}"
	python3 -c 'import json, sys; sys.exit(json.load(sys.stdin)["processes"][0]["name"] != "a?[2J?\"?")' <status.out
}
add_test odd-name a_name_stays_text

only_its_own_user_is_served() {
	need_namespaces
	need ibv_asyncwatch python3
	start watch softnic run -- ibv_asyncwatch
	wait_until shows '^ibv_asyncwatch'
	local other=(setpriv --reuid=65533 --regid=65533 --clear-groups env) name
	local ask='import socket, sys
s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
s.connect("\0" + sys.argv[1])
print(len(s.recv(1)))'
	name=$(grep -om1 'softnic\.status\..*' /proc/net/unix)
	expect_equal "what its user gets" "$("${as_user[@]}" python3 -c "$ask" "$name")" 1
	expect_equal "what another gets" "$("${other[@]}" python3 -c "$ask" "$name")" 0
	"${other[@]}" softnic status >other.out
	expect_match '^None of your processes' other.out
}
# Only root has a second user to be.
((EUID)) || add_test own-user only_its_own_user_is_served

an_srd_send_that_nobody_answers() {
	need fi_pingpong
	local program=(fi_pingpong -p efa -e rdm -I 100000000 -S 64)
	export FI_EFA_ENABLE_SHM_TRANSFER=0
	OPTIONS+=(--profile efa)
	SERVER_OPTIONS+=(--fault 'drop,dir=in')
	TCP_PORT=47592 start_server "${program[@]}"
	start_client "${program[@]}"
	wait_until shows '^  QP 0x00[0-9a-f]{4}  SRD  RTS  stuck$' "${PIDS[client]}"
	expect_match "waits for QP 0x00[0-9a-f]{4} of fi_pingpong\[${PIDS[server]}\]" status.out
	may_explain server client
}
add_test efa an_srd_send_that_nobody_answers
