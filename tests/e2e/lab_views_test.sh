# shellcheck shell=bash
# What a lab shows of itself: softnic status, the files in /sys/class/infiniband, and --pcap.

# in_lab FUNCTION [OPTION]...: run FUNCTION on h1 of a new lab, with this test's functions.
in_lab() {
	need_namespaces
	{
		declare -f
		echo "set -e; $1"
	} >script
	run lab softnic lab "${@:2}" -- bash script
}

# spawn NAME HOST COMMAND...: inside a lab, start COMMAND on HOST. Its PID goes to NAME.pid.
spawn() {
	softnic on "$2" "echo \$\$ >$1.pid; exec ${*:3}" >"$1.out" 2>"$1.log" &
	wait_until test -s "$1.pid"
}

# listens NAME: succeed if a socket listens on the port of the stock programs on the host of NAME.
listens() {
	grep -Eqs ':4853 [0-9A-F:]+ 0A ' "/proc/$(<"$1.pid")/net/tcp"{,6}
}

## softnic status

# shows PATTERN [ARGUMENT]...: succeed if the status, with its wrapped lines joined, has PATTERN.
shows() {
	softnic status "${@:2}" | sed -z 's/\n \{12,\}/ /g' >status.out
	grep -Eq -- "$1" status.out
}

watch_a_pair_from_a_third_host() {
	shows '^None of your processes in this lab'
	spawn server h3 ibv_rc_pingpong -g 0 -n 1000000000 -e
	wait_until listens server
	spawn client h2 ibv_rc_pingpong -g 0 -n 1000000000 -e h3
	local server="ibv_rc_pingpong\[$(<server.pid)\] on h3" client="ibv_rc_pingpong\[$(<client.pid)\] on h2"
	wait_until shows "RC  RTS  moving  to QP 0x[0-9a-f]{6} at 198.18.0.2, $client\$" "$(<server.pid)"
	expect_count 1 "^$server: " status.out
	expect_count 0 "^$client" status.out
	softnic status --json >status.json
	kill -STOP "$(<client.pid)"
	wait_until shows "STUCK .*QP 0x[0-9a-f]{6} of $client.* its process is stopped"
	expect_equal "the order of the hosts" "$(grep -Po '^ibv\S+ on \Kh\d' status.out | xargs)" 'h2 h3'
	softnic on h3 ip link set rail0 down
	wait_until shows 'STUCK +its port is down, because its interface is down or has no carrier'
}

status_shows_every_host() {
	need ibv_rc_pingpong python3
	in_lab watch_a_pair_from_a_third_host --hosts 3
	python3 -c 'import json, sys
client, server = json.load(sys.stdin)["processes"]
peer = client["qps"][0]["peer"]
print(client["host"], server["host"], peer["host"], peer["pid"] == server["pid"])' <status.json >hosts.out
	expect_equal "the hosts in the JSON" "$(<hosts.out)" 'h2 h3 h3 True'
}
add_test status/every-host status_shows_every_host

lose_a_peer_on_another_host() {
	spawn server h2 'env SOFTNIC_FAULT=drop,dir=in ibv_rc_pingpong -g 0 -e'
	wait_until listens server
	spawn client h1 ibv_rc_pingpong -g 0 -e h2
	wait_until shows 'RC  RTS' "$(<server.pid)"
	kill -KILL "$(<client.pid)"
	wait_until shows 'STUCK .* at 198.18.0.1, but no process of yours has that QP'
}
add_test status/peer-has-ended in_lab lose_a_peer_on_another_host
