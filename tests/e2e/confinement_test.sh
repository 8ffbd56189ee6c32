# shellcheck shell=bash
# Locked-down containers, full disks, and neighbours on one host.

# shellcheck source=tests/harness/shell/transfer.sh
source "$SRCDIR/tests/harness/shell/transfer.sh"
# shellcheck source=tests/harness/shell/hosts.sh
source "$SRCDIR/tests/harness/shell/hosts.sh"

lock_down() {
	local tools=$STAGE/build/tests/harness/tools/.libs folder
	local preload=$tools/old-kernel.so:$tools/small-buffers.so
	preload_daemon "$preload"
	mkdir home
	for folder in home /dev/shm; do mount -t tmpfs -o ro none "$folder"; done
	as_user=("${as_user[0]}" --bounding-set=-all "${as_user[@]:1}" -C home no-io-uring
		env -i "PATH=$PATH" "HOME=$PWD/home" "TMPDIR=$PWD/home" "LD_PRELOAD=$preload")
}

in_a_container() {
	need ss
	lock_down
	OPTIONS+=(--link "$1")
	start_transfer cm-transfer
	# The kernel reports twice the size.
	expect_equal "the IPv4 buffers" "$(ss -4Huam 'sport = :4791' | grep -o 'rb[0-9]*' | sort -u)" \
		rb425984
	expect_equal "the IPv6 sockets" "$(ss -6Hua)" ''
	expect_equal "the rings" "$(find "/proc/${PIDS[server]}/fd" -lname '*io_uring*')" ''
	expect_count 3 '^Cap(Prm|Eff|Bnd):\s+0+$' "/proc/${PIDS[server]}/status"
	finish_transfer cm-transfer
	PAIR=-bulk compare -s 256K --only send,write,read,reads,duplex,ud-burst
}
for link in auto udp; do add_test "container/$link" in_a_container "$link"; done

small_disk() {
	need_namespaces
	mkdir disk
	mount -t tmpfs -o size=256k,mode=777 none disk
}

a_capture_fills_the_disk() {
	small_disk
	OPTIONS+=(--pcap disk/full.pcap)
	transfer cm-transfer
	expect_explanation server '--pcap: the capture ends here.*No space left'
	expect_explanation client '--pcap: the capture ends here.*No space left'
	run decode softnic decode disk/full.pcap
	expect_match 'WRITE' decode.out
}
add_test full-disk/pcap a_capture_fills_the_disk

with_a_full_disk() {
	small_disk
	! cat /dev/zero >disk/filler 2>/dev/null || fail "the disk has no end"
	"$@"
}

lines_go_to_stderr() {
	OPTIONS+=(--verbose --log disk/log)
	transfer cm-transfer
	expect_match '^softnic: cm-transfer.*QP numbers from' client.err
	may_explain client server
}
add_test full-disk/log with_a_full_disk lines_go_to_stderr

no_capture_begins() {
	run_to_status 125 program softnic run --pcap disk/none.pcap -- cm-transfer server 1
	expect_explanation program '--pcap: .*No space left'
}
add_test full-disk/pcap-header with_a_full_disk no_capture_begins

# The other's transfer is under way throughout ours, on the same rdma_cm port.
beside_another() {
	PAIR=-other "$@" start_transfer cm-transfer
	transfer cm-transfer
	run_to_status 1 named softnic run --port 4791 -- cm-transfer server 1
	expect_explanation named 'UDP port 4791 is taken.*another user or version.*other --port'
	PAIR=-other "$@" finish_transfer cm-transfer
}

# A copy with another version in the name of its daemon.
as_another_version() {
	local PATH=$PWD/other/bin:$PATH
	if [[ ! -d other ]]; then
		mkdir other
		cp -R "$STAGE"/build/{bin,lib} other
		sed -i 's/softnic\.v%d\./softnic.w%d./' other/bin/softnic \
			other/lib/softnic/{softnic-daemon,*-verbs.so}
		chmod -R a+rX other
	fi
	"$@"
}

beside_another_version() {
	need_namespaces
	beside_another as_another_version
}
add_test other-version beside_another_version

as_another_user() {
	local as_user=("${as_user[@]/%=65534/=65533}")
	"$@"
}

two_users() {
	need_namespaces
	beside_another as_another_user
}

two_users_who_both_are_root() {
	"${as_user[@]}" unshare -r true || skip "user namespaces are refused"
	as_user+=(unshare -r)
	two_users
}

# Another user asks the daemon for a lease with a made-up run secret, and tries to open the server's
# descriptors through /proc. The packed message is struct sn_hello of softnic/host/protocol.h.
another_user_gets_nothing() {
	local name ask='import socket, struct, sys
s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
s.connect("\0" + sys.argv[1])
try:
    s.send(struct.pack("I28xQ16x", int(sys.argv[1].split(".")[1][1:]), 1234))
    print(len(socket.recv_fds(s, 4096, 8)[1]))
except ConnectionError:
    print(0)'
	need_namespaces
	need python3
	start_transfer cm-transfer
	name=$(grep -om1 'softnic\.v[0-9.]*$' /proc/net/unix)
	run own python3 -c "$ask" "$name"
	as_another_user run other python3 -c "$ask" "$name"
	expect_equal "the descriptors that each gets" "$(<own.out) $(<other.out)" '3 0'
	name=$(find "/proc/${PIDS[server]}/fd" -lname '*softnic-host-shm*')
	run own-host-shm head -c 1 "$name"
	as_another_user run_to_status 1 other-host-shm head -c 1 "$name"
	finish_transfer cm-transfer
}

# The explanation is held until the client's end, in case a later try succeeds.
unrelated_users_are_told() {
	need_namespaces
	start_transfer cm-transfer
	as_another_user run_to_status 1 caller softnic run -- cm-transfer client 1
	expect_explanation caller 'no rdma_cm id .* listens .* user 65534 .* unrelated users cannot reach'
	PAIR=-verbs start_server ibv_rc_pingpong -g 0
	PAIR=-verbs as_another_user start_client ibv_rc_pingpong -g 0
	finish client-verbs 1
	expect_explanation client-verbs 'RETRY_EXC_ERR.* user 65534 .* unrelated users cannot reach'
	may_explain server-verbs
	finish_transfer cm-transfer
}

# in_one_run SCRIPT: root starts it, and in it "as UID COMMAND..." changes the user.
in_one_run() {
	# shellcheck disable=SC2016 # for the inner shell
	local as_user=(env) prelude='as() { setpriv --reuid "$1" --regid "$1" --clear-groups env "${@:2}"; }
		await() { for _ in {1..1000}; do "$@" && return; sleep 0.02; done; false; }'
	need_namespaces
	run run softnic run "${OPTIONS[@]}" -- bash -ec "$prelude; $1"
}

# Two processes that have given up root transfer data first, so neither could start root's daemon.
descendants_reach_each_other() {
	in_one_run 'as 65534 cm-transfer server 100 >first & await grep -q listening first
		softnic status >status
		as 65533 softnic run -- cm-transfer client 100
		wait $!
		as 65533 cat /sys/class/infiniband/softnic0/ports/1/counters/port_xmit_packets >packets
		cm-transfer server 100 >second & await grep -q listening second
		as 65534 cm-transfer client 100
		wait $!'
	expect_count 2 'the transfer succeeded' run.out
	expect_match cm-transfer status
	(($(<packets) > 100)) || fail "another user of the run counts $(<packets) packets"
}

# shellcheck disable=SC2016 # for the inner shell
descendants_share_a_group() {
	need mckey
	in_one_run 'mckey=(mckey -m 239.1.2.3 -C 20 -b 127.0.0.1)
		as 65534 "${mckey[@]}" &
		as 65533 "${mckey[@]}" -s
		wait $!'
	expect_count 2 '^data transfers complete' run.out
}

# A daemon drops its privilege and its environment together. Only its run's counters are above 0.
a_descendant_without_an_environment_stays_in_its_run() {
	need python3
	cat >count.py <<-'EOF'
		import ctypes
		ctypes.CDLL(None).clearenv()
		print(open("/sys/class/infiniband/softnic0/ports/1/counters/port_xmit_packets").read())
	EOF
	in_one_run 'cm-transfer server 100 >first & await grep -q listening first
		cm-transfer client 100
		wait $!
		as 65533 python3 count.py >packets'
	(($(<packets) > 100)) || fail "the descendant counts $(<packets) packets"
}

# Only root has a second user to be.
if ((EUID == 0)); then
	add_test users/two two_users
	add_test users/both-root two_users_who_both_are_root
	add_test users/unrelated-are-told unrelated_users_are_told
	add_test_per_link users/one-run descendants_reach_each_other
	TIME_LIMIT=20 add_test users/one-run-multicast descendants_share_a_group
	add_test users/one-run-clearenv a_descendant_without_an_environment_stays_in_its_run
	add_test users/other-gets-nothing another_user_gets_nothing
fi

faults_work_in_a_container() {
	need_namespaces
	lock_down
	run steps softnic run --devices 2 -- port-steps '!softnic link softnic1 down' events write=01 \
		'!softnic link softnic1 up; softnic fault drop,peer=127.0.0.1' events write=10
	expect_equal "the steps" "$(xargs <steps.out)" \
		'events: 1:PORT_ERR write: lost events: 1:PORT_ACTIVE write: lost'
	may_explain steps
}
add_test live-faults faults_work_in_a_container
