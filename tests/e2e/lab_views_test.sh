# shellcheck shell=bash
# What a lab shows of itself: softnic status, the files in /sys/class/infiniband, and --pcap.

# shellcheck source=tests/harness/shell/lab.sh
source "$SRCDIR/tests/harness/shell/lab.sh"

# needing PROGRAM COMMAND...: skip the test unless PROGRAM is installed.
needing() {
	need "$1"
	"${@:2}"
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
	local server client
	server="ibv_rc_pingpong\[$(<server.pid)\] on h3"
	client="ibv_rc_pingpong\[$(<client.pid)\] on h2"
	wait_until shows "RC  RTS  moving  to QP 0x[0-9a-f]{6} at 198.18.0.2, $client\$" "$(<server.pid)"
	expect_count 1 "^$server: " status.out
	expect_count 0 "^$client" status.out
	softnic status --json >status.json
	kill -STOP "$(<client.pid)"
	wait_until shows "STUCK .*QP 0x[0-9a-f]{6} of $client.* its process is stopped"
	expect_equal "the order of the hosts" "$(grep -Po '^ibv\S+ on \Kh\d' status.out | xargs)" 'h2 h3'
	# A send that is under way fails without a carrier, and its program ends. This one has none.
	spawn watcher h1 ibv_asyncwatch
	wait_until shows '^ibv_asyncwatch.* on h1'
	ip link set rail0 down
	wait_until shows 'STUCK +its port is down, because its interface is down or has no carrier'
	ip link set rail0 up
	softnic link h1:softnic0 down
	wait_until shows 'STUCK +softnic link has taken its port down'
}

status_shows_every_host() {
	need python3 ibv_rc_pingpong
	in_lab 3 1 --min-timeout=60 watch_a_pair_from_a_third_host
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
add_test status/peer-has-ended needing ibv_rc_pingpong in_lab 2 1 --min-timeout=60 lose_a_peer_on_another_host

# without_capabilities WRAPPER...: what WRAPPER starts is still on h1, but cannot enter another host.
without_capabilities() {
	spawn here h1 ibv_asyncwatch
	spawn there h2 ibv_asyncwatch
	wait_until shows '^ibv_asyncwatch.* on h1'
	wait_until shows '^ibv_asyncwatch.* on h2'
	"$@" softnic status >status.out 2>status.log
	expect_equal "the hosts" "$(grep -Po '^ibv\S+ on \Kh\d' status.out)" h1
	expect_count 1 '' status.log
	expect_match "^softnic: this status shows only h1, because .* lacks the lab's capabilities" status.log
}
add_test status/setpriv needing ibv_asyncwatch in_lab 2 1 without_capabilities setpriv --inh-caps=-all
add_test status/unshare needing ibv_asyncwatch in_lab 2 1 without_capabilities unshare --map-root-user

## /sys/class/infiniband

export CLASS=/sys/class/infiniband

# with_static_cat COMMAND...: build ./static-cat, which no preload reaches.
with_static_cat() {
	need cc
	cc -static -o static-cat "$SRCDIR/tests/e2e/programs/static_cat.c" || skip "there is no static libc"
	"$@"
}

# port_file HOST DEVICE FILE: print a file of a port, as a static program on HOST reads it.
port_file() {
	softnic on "$1" ./static-cat "$CLASS/$2/ports/1/$3"
}

# port_file_is TEXT HOST DEVICE FILE
port_file_is() {
	[[ $(port_file "${@:2}" 2>/dev/null) == "$1" ]]
}

# list_tree [WRAPPER]...: print each folder, link and line of softnic's devices, by absolute paths.
list_tree() {
	local tops=("$CLASS"/softnic* "$CLASS"_verbs/{abi_version,uverbs-softnic*})
	{
		"$@" find "${tops[@]}" ! -type f -printf '%p %y %l\n'
		"$@" grep -rs '' "${tops[@]}" || true
	} | sort
}

compare_with_the_preload() {
	list_tree >preloaded
	list_tree env -u LD_PRELOAD >real
	diff preloaded real
	expect_count 1 "^$CLASS/softnic1/ports/1/gids/0:(fe80|0000):" real
	expect_equal "what is listed twice" "$(uniq -d preloaded)" ''
	expect_equal "the devices" "$(echo "$CLASS"/softnic*)" "$CLASS/softnic0 $CLASS/softnic1"
	if [[ ${SOFTNIC_PROFILE-} == efa ]]; then
		expect_equal "EFA's device/net" "$(env -u LD_PRELOAD find "$CLASS/softnic1/device/" -name net)" ''
	else
		expect_equal "a rail's MTU" "$(env -u LD_PRELOAD cat "$CLASS/softnic1/device/net/rail1/mtu")" \
			"$(</sys/class/net/rail1/mtu)"
	fi
	! env -u LD_PRELOAD tee "$CLASS/softnic0/node_desc" </dev/null 2>tee.log || fail "a file is writable"
	expect_match 'Read-only file system' tee.log
}
add_test sysfs/same-as-the-preload/default in_lab 2 2 compare_with_the_preload
add_test sysfs/same-as-the-preload/efa in_lab 2 2 --profile=efa compare_with_the_preload

use_fewer_devices() {
	local run=(softnic run --netdev rail1 --)
	expect_equal "the devices" "$("${run[@]}" ls "$CLASS" | grep softnic)" softnic0
	expect_equal "its interface" "$("${run[@]}" cat "$CLASS/softnic0/parent")" rail1
	! "${run[@]}" cat "$CLASS/softnic1/parent" 2>cat.log || fail "softnic1 can be read"
	expect_match 'No such file' cat.log
	"${run[@]}" test ! -e "$CLASS/softnic1"
}
add_test sysfs/fewer-devices in_lab 2 2 use_fewer_devices

follow_cables_and_addresses() {
	expect_equal "the devices" "$(./static-cat "$CLASS" | grep softnic | sort | xargs)" 'softnic0 softnic1'
	expect_equal "what node_exporter needs" "$(./static-cat "$CLASS"/softnic0/{board_id,hca_type} | xargs)" 'softnic softnic'
	expect_equal "h2's GID" "$(port_file h2 softnic1 gids/0)" 0000:0000:0000:0000:0000:ffff:c612:0102
	for _ in 1 2 3; do
		softnic link h2:softnic1 down
		expect_equal "the state" "$(port_file h2 softnic1 state)" '1: DOWN'
		expect_equal "the other device's state" "$(port_file h2 softnic0 state)" '4: ACTIVE'
		expect_equal "the other host's state" "$(port_file h1 softnic1 state)" '4: ACTIVE'
		softnic link h2:softnic1 up
		expect_equal "the state" "$(port_file h2 softnic1 phys_state)" '5: LinkUp'
	done
	expect_equal link_downed "$(port_file h2 softnic1 counters/link_downed)" 3
	expect_equal "a counter that had the same text" "$(port_file h2 softnic0 counters/link_downed)" 0

	local gid=0000:0000:0000:0000:0000:ffff:c612:0164 unused
	unused=$(env -u LD_PRELOAD ls "$CLASS/softnic1/ports/1/gid_attrs/ndevs" | wc -l)
	ip address add 198.18.1.100/24 dev rail1
	wait_until port_file_is rail1 h1 softnic1 "gid_attrs/ndevs/$unused"
	wait_until env -u LD_PRELOAD grep -rqx "$gid" "$CLASS/softnic1/ports/1/gids"
	ip address delete 198.18.1.100/24 dev rail1
	wait_until port_file_is '' h1 softnic1 "gid_attrs/ndevs/$unused"
	ip link set rail0 down
	wait_until port_file_is '1: DOWN' h1 softnic0 state
}
add_test sysfs/cables-and-addresses with_static_cat in_lab 2 2 follow_cables_and_addresses

follow_lost_devices() {
	softnic fault --host h2 device-removal,device=softnic1
	expect_equal "h2's devices" "$(softnic on h2 ./static-cat "$CLASS"{,_verbs} | grep softnic | xargs)" \
		'softnic0 uverbs-softnic0'
	expect_equal "the state on h1" "$(port_file h1 softnic1 state)" '4: ACTIVE'
	softnic fault --host h2 >rules
	expect_match '(^|\s)0(\s|$)' rules
	softnic link h2:softnic1 down
	softnic fault --host h2 device-fatal,device=softnic0
	expect_equal "a crashed device's state" "$(port_file h2 softnic0 state)" '1: DOWN'
	expect_equal "the state after a removal" "$(port_file h2 softnic1 state)" '1: DOWN'
	softnic fault --host h2 device-removal,after=100ms
	wait_until port_file_is '' h2 softnic0 state
	softnic fault --host h2 none
	expect_equal "the state at the end" "$(port_file h2 softnic0 state)" '4: ACTIVE'
}
add_test sysfs/lost-devices with_static_cat in_lab 2 2 follow_lost_devices

has_sent_more_than() {
	(($(port_file h2 softnic0 counters/port_xmit_packets) > $1))
}

follow_counters() {
	spawn server h2 ibv_rc_pingpong -g 0 -e -n 1000000000
	wait_until listens server
	spawn client h1 ibv_rc_pingpong -g 0 -e -n 1000000000 h2
	wait_until has_sent_more_than 0
	kill -KILL "$(<server.pid)" "$(<client.pid)"
	wait
	wait_until port_file_is "$(counter h2 sent_packets)" h2 softnic0 hw_counters/sent_packets
	has_sent_more_than 0
}
add_test sysfs/counters needing ibv_rc_pingpong with_static_cat in_lab 2 1 follow_counters

run_ibstatus() {
	softnic link h2:softnic1 down
	softnic on h2 ibstatus >preloaded
	softnic on h2 env -u LD_PRELOAD ibstatus >real
	diff preloaded real
	expect_count 2 "^Infiniband device 'softnic[01]' port 1 status" real
	expect_equal "the states" "$(grep -A4 softnic real | grep -Po '^\s+state:\s+\K.*' | xargs)" '4: ACTIVE 1: DOWN'
}
add_test sysfs/ibstatus/lab needing ibstatus in_lab 2 2 run_ibstatus

ibstatus_without_a_lab() {
	need ibstatus
	run all softnic run --devices 2 -- ibstatus
	expect_count 2 "^Infiniband device 'softnic[01]' port 1 status" all.out
	expect_match 'default gid:\s+0000:0000:0000:0000:0000:ffff:7f00:0002$' all.out
}
add_test sysfs/ibstatus/run ibstatus_without_a_lab

work_in_a_folder_of_the_tree() {
	local home=$PWD port=$CLASS/softnic0/ports/1
	touch kept
	cd "$port" || fail "cannot enter $port"
	expect_equal "a child's folder" "$(env -u PWD /bin/pwd)" "$port"
	expect_equal "a file" "$(cat state)" '4: ACTIVE'
	expect_equal "a listing" "$(echo pkeys/* ../*)" 'pkeys/0 ../1'
	expect_equal "a search" "$(find . -name rate)" ./rate
	expect_equal "a folder outside the tree" "$(ls ../../../..)" "$(ls /sys/class)"
	expect_equal "a relative change" "$(env -C gids cat ../lid)" 0x0
	! env -C state true 2>"$home/env.log" || fail "a file became the working folder"
	expect_match 'Not a directory' "$home/env.log"
	! touch new ../new 2>/dev/null || fail "a file was created"
	rm -f kept
	cd -P ../../../../net || fail "cannot leave the tree"
	expect_equal "the folder outside the tree" "$(env -u PWD /bin/pwd)" /sys/class/net
	test -e "$home/kept"
}

changes_folder_without_a_lab() {
	need_namespaces
	mount -t tmpfs none /dev/shm
	run shell softnic run -- bash -ec "CLASS=$CLASS; $(declare -f); work_in_a_folder_of_the_tree"
	expect_equal "what is left in /dev/shm" "$(ls -A /dev/shm)" ''
}
add_test sysfs/working-folder changes_folder_without_a_lab

## --pcap

# counter HOST NAME: print a counter of HOST, as the preload shows it.
counter() {
	softnic on "$1" cat "$CLASS/softnic0/ports/1/hw_counters/$2"
}

# decode FILE [OPTION]...: put the story of the capture in the file story.
decode() {
	softnic decode "${@:2}" "$1" >story 2>decode.log
	expect_equal "what softnic decode complained of" "$(<decode.log)" ''
}

# expect_packets FILE EXPRESSION: fail unless the capture has that many packets.
expect_packets() {
	decode "$1"
	expect_equal "the number of packets in $1" "$(head -1 story | tr -d , | cut -d' ' -f2)" $(($2))
}

# ping_pong SERVER-PREFIX CLIENT-PREFIX [OPTION]...: run a server on h2 and a client on h1.
ping_pong() {
	rm -f server.pid
	spawn server h2 "$1" ibv_rc_pingpong -g 0 -e -n 200 "${@:3}"
	wait_until listens server
	softnic on h1 "$2" ibv_rc_pingpong -g 0 -e -n 200 "${@:3}" h2 >client.out 2>client.log
	wait $!
}

# with_ipv6 COMMAND...: skip the test if the kernel has no IPv6.
with_ipv6() {
	grep -qsx 0 /proc/sys/net/ipv6/conf/default/disable_ipv6 || skip "there is no IPv6"
	"$@"
}

capture_both_address_families() {
	ping_pong '' ''
	ip address add 2001:db8::1/64 dev rail0 nodad
	softnic on h2 ip address add 2001:db8::2/64 dev rail0 nodad
	ping_pong '' '' -g "\$(basename \$(grep -l ^2001 $CLASS/softnic0/ports/1/gids/*))"
	expect_packets all.pcap "$(counter h1 sent_packets) + $(counter h2 sent_packets)"
	expect_match 2001:db8::2 story
	expect_count 0 'twice|copies' story
}
add_test pcap/each-packet-once with_ipv6 needing ibv_rc_pingpong in_lab 2 1 --pcap=all.pcap capture_both_address_families

capture_with_faults() {
	ping_pong '' ''
	local host sum=0
	for host in h1 h2; do
		(($(counter $host injected_drops) && $(counter $host injected_duplicates) && $(counter $host bad_icrc)))
		sum+="+ $(counter $host sent_packets) - $(counter $host injected_drops) + $(counter $host injected_duplicates)"
	done
	expect_packets all.pcap "$sum"
}
add_test pcap/faults needing ibv_rc_pingpong in_lab 2 1 --pcap=all.pcap \
	--fault='drop,opcode=send,nth=50' --fault='duplicate,after=30,for=5' --fault='corrupt,dir=in,opcode=send,nth=7' \
	capture_with_faults

# capture_one_end SERVER-PREFIX: the lab's file gets the server's packets from their receiver.
capture_one_end() {
	ping_pong "$1" ''
	expect_packets all.pcap "$(counter h1 sent_packets) + $(counter h1 received_packets)"
	[[ ! -e own.pcap ]] ||
		expect_packets own.pcap "$(counter h2 sent_packets) + $(counter h2 received_packets)"
}
add_test pcap/own-file needing ibv_rc_pingpong in_lab 2 1 --pcap=all.pcap capture_one_end 'softnic run --pcap own.pcap --'
add_test pcap/no-file needing ibv_rc_pingpong in_lab 2 1 --pcap=all.pcap capture_one_end 'env -u SOFTNIC_PCAP'

has_attached() {
	grep -Eq '^[0-9]+\s+rail0 .* 01005e010203' "/proc/$(<"$1.pid")/net/dev_mcast"
}

# One sender writes to the file, and the other does not. Each waits 3 s for the receivers.
capture_multicast() {
	spawn second h2 mckey -m 239.1.2.3 -C 40 -b 198.18.0.2
	spawn third h3 mckey -m 239.1.2.3 -C 40 -b 198.18.0.3
	wait_until has_attached second
	wait_until has_attached third
	spawn capturing h1 mckey -m 239.1.2.3 -C 20 -b 198.18.0.1 -s
	spawn other h4 env -u SOFTNIC_PCAP mckey -m 239.1.2.3 -C 20 -b 198.18.0.4 -s
	wait
	expect_equal "the packets received" "$(counter h2 received_packets) $(counter h3 received_packets)" '40 40'
	expect_packets all.pcap 40
}
add_test pcap/multicast needing mckey in_lab 4 1 --pcap=all.pcap capture_multicast

# decodes_with PATTERN: succeed if the story of all.pcap, which is still growing, has PATTERN.
decodes_with() {
	softnic decode --all all.pcap >story 2>&1
	grep -q "$1" story
}

# The first packet that the server would write is its ACK. It is killed there, so the daemon sends it.
capture_the_daemons_ack() {
	spawn server h2 strace -f -P all.pcap -e inject=write:error=EIO:signal=KILL ibv_rc_pingpong -g 0 -e -s 64
	wait_until listens server
	spawn client h1 ibv_rc_pingpong -g 0 -e -s 64 h2
	wait_until decodes_with 'SEND, 1 packet, 64 bytes, acknowledged after'
	wait_until grep -q 'killed by SIGKILL' server.log
}
add_test pcap/killed/ack needing ibv_rc_pingpong needing strace in_lab 2 1 --pcap=all.pcap capture_the_daemons_ack

capture_the_daemons_dreq() {
	spawn server h2 rping -s -a 198.18.0.2
	wait_until shows 'rdma_cm id +LISTENING'
	softnic fault delay=2ms # This keeps the capture small.
	spawn client h1 rping -c -a 198.18.0.2
	wait_until shows 'RC  RTS  moving'
	kill -KILL "$(<server.pid)"
	wait_until decodes_with DREQ
	expect_count 1 DREQ story
	expect_count 1 '\bREQ\b' story
}
add_test pcap/killed/dreq needing rping in_lab 2 1 --pcap=all.pcap capture_the_daemons_dreq
