# shellcheck shell=bash
# Locked-down containers, full disks, and neighbours on one host.

# shellcheck source=tests/e2e/talk.sh
source "$SRCDIR/tests/e2e/talk.sh"
# shellcheck source=tests/e2e/hosts.sh
source "$SRCDIR/tests/e2e/hosts.sh"

lock_down() {
	local tools=$STAGE/build/tests/tools/.libs folder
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
	start_talk talker
	# The kernel reports twice the size.
	expect_equal "the IPv4 buffers" "$(ss -4Huam 'sport = :4791' | grep -o 'rb[0-9]*' | sort -u)" \
		rb425984
	expect_equal "the IPv6 sockets" "$(ss -6Hua)" ''
	expect_equal "the rings" "$(find "/proc/${PIDS[server]}/fd" -lname '*io_uring*')" ''
	expect_count 3 '^Cap(Prm|Eff|Bnd):\s+0+$' "/proc/${PIDS[server]}/status"
	finish_talk talker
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
	talk talker
	expect_explanation server '--pcap: the capture ends here.*No space left'
	expect_explanation client '--pcap: the capture ends here.*No space left'
	run decode softnic decode disk/full.pcap
	expect_match 'WRITE' decode.out
	may_explain decode
}
add_test full-disk/pcap a_capture_fills_the_disk

with_a_full_disk() {
	small_disk
	! cat /dev/zero >disk/filler 2>/dev/null || fail "the disk has no end"
	"$@"
}

lines_go_to_stderr() {
	OPTIONS+=(--verbose --log disk/log)
	talk talker
	expect_match '^softnic: talker.*QP numbers from' client.err
	may_explain client server
}
add_test full-disk/log with_a_full_disk lines_go_to_stderr

no_capture_begins() {
	run_to_status 125 program softnic run --pcap disk/none.pcap -- talker server 1
	expect_explanation program '--pcap: .*No space left'
}
add_test full-disk/pcap-header with_a_full_disk no_capture_begins

# The other's talk is under way throughout ours, on the same rdma_cm port.
beside_another() {
	PAIR=-other "$@" start_talk talker
	talk talker
	run_to_status 1 named softnic run --port 4791 -- talker server 1
	expect_explanation named 'UDP port 4791 is taken.*another user or version.*other --port'
	PAIR=-other "$@" finish_talk talker
}

# A copy with another version in the name of its daemon.
as_another_version() {
	local PATH=$PWD/other/bin:$PATH
	if [[ ! -d other ]]; then
		mkdir other
		cp -R "$STAGE"/build/{bin,lib} other
		sed -i 's/softnic\.v%d\./softnic.w%d./' other/lib/softnic/{softnic-daemon,*-verbs.so}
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

# It asks the daemon for a lease, and tries to open the process's descriptors through /proc.
another_user_gets_nothing() {
	local name ask='import socket, struct, sys
s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
s.connect("\0" + sys.argv[1])
try:
    s.send(struct.pack("6I", int(sys.argv[1].split(".")[1][1:]), 0, 0, 0, 0, 0))
    print(len(socket.recv_fds(s, 4096, 8)[1]))
except ConnectionError:
    print(0)'
	need_namespaces
	need python3
	start_talk talker
	name=$(grep -om1 'softnic\.v[0-9.]*$' /proc/net/unix)
	run own python3 -c "$ask" "$name"
	as_another_user run other python3 -c "$ask" "$name"
	expect_equal "the descriptors that each gets" "$(<own.out) $(<other.out)" '3 0'
	name=$(find "/proc/${PIDS[server]}/fd" -lname '*softnic-board*')
	run own-board head -c 1 "$name"
	as_another_user run_to_status 1 other-board head -c 1 "$name"
	finish_talk talker
}

# Only root has a second user to be.
if ((EUID == 0)); then
	add_test users/two two_users
	add_test users/both-root two_users_who_both_are_root
	add_test users/other-gets-nothing another_user_gets_nothing
fi
