# shellcheck shell=bash
# softnic doctor: each verdict, good and bad.

# shellcheck source=tests/harness/shell/hosts.sh
source "$SRCDIR/tests/harness/shell/hosts.sh"
# shellcheck source=tests/harness/shell/lab.sh
source "$SRCDIR/tests/harness/shell/lab.sh"

# doctor STATUS [ARG]...
doctor() {
	run_to_status "$1" doctor softnic doctor "${@:2}"
	expect_count 0 '' doctor.err
	expect_equal "lines of another form" "$(grep -Ev '^(ok  |warn|FAIL)  ' doctor.out)" ''
	expect_count "$1" '^FAIL' doctor.out
}

# verdict ok|warn|FAIL CHECK PATTERN [ARG]...
verdict() {
	local status=0
	[[ $1 != FAIL ]] || status=1
	doctor $status "${@:4}"
	expect_match "^$1 +$2 +.*$3" doctor.out
}

## The machine

healthy() {
	local check buffers=ok io_uring=ok
	need_namespaces
	doctor 0 "$@"
	for check in address rdma-core device UDP port GSO; do
		expect_count 1 "^ok +$check " doctor.out
	done
	expect_match ' /.*/libibverbs\.so\.1\.[0-9.]+ lists softnic0' doctor.out
	# These two are as this machine has them.
	run_to_status 0 uring sh -c 'no-io-uring --check || echo refused'
	[[ ! -s uring.out ]] || io_uring=warn
	expect_match "^$io_uring +io_uring " doctor.out
	(($(grep -o '[0-9]* KiB to' doctor.out | sort -n | awk 'NR == 1 { print $1 }') >= 4096)) ||
		buffers=warn
	expect_match "^$buffers +buffers " doctor.out
}
add_test healthy healthy

other_options_change_nothing() {
	echo precious >kept
	healthy --profile efa --fault drop=100% --pcap kept --log kept
	expect_equal "the file" "$(<kept)" precious
}
add_test other-options other_options_change_nothing
add_test netdev on_veth verdict ok address '198\.51\.100\.1, and the MTU is 1024' --netdev veth0

without_loopback() {
	need_namespaces
	ip link set lo down
	ip address flush dev lo
	"$@"
}
add_test no-loopback without_loopback verdict FAIL address 'lo'

with_old_rdma_core() {
	cp "$(ldd "$STAGE/build/lib/softnic/softnic-probe" | awk '/libibverbs/ { print $3 }')" \
		libibverbs.so.1.8.28.0
	ln -s libibverbs.so.1.8.28.0 libibverbs.so.1
	as_user+=("LD_LIBRARY_PATH=$PWD")
	"$@"
}
add_test rdma-core/old with_old_rdma_core verdict FAIL rdma-core 'release 28.*use rdma-core' --quiet

with_broken_rdma_core() {
	touch libibverbs.so.1
	as_user+=("LD_LIBRARY_PATH=$PWD")
	"$@"
}
add_test rdma-core/broken with_broken_rdma_core verdict FAIL rdma-core 'libibverbs.so.1: file too'

add_test io_uring/refused with_part liburing without_io_uring verdict warn io_uring 'seccomp.*refuses io_uring'
add_test io_uring/demanded with_part liburing without_io_uring \
	verdict FAIL device 'use --io auto' --io uring

add_test port/taken with_port_taken verdict warn port 'port 4791 is taken.*other --port'
add_test port/demanded with_port_taken verdict FAIL device 'port 4791 is taken' --port 4791
add_test port/other with_port_taken verdict ok port 'port 5000' --port 5000

behind_a_firewall() {
	need_namespaces
	need nft
	nft 'add table inet firewall
		add chain inet firewall input { type filter hook input priority 0; }
		add rule inet firewall input udp dport 4791 drop'
	"$@"
}
add_test firewall behind_a_firewall verdict warn UDP 'let the firewall pass' --link auto

add_test small-buffers with_small_buffers \
	verdict warn buffers '208 KiB to receive and 208 KiB to send.*sysctl -w net.core.rmem_max=4194304'

without_gso() {
	need cc
	cc -shared -fPIC -o no-gso.so -x c - <<-'C'
		#include <netinet/udp.h>
		#include <sys/syscall.h>
		#include <unistd.h>
		int setsockopt(int fd, int level, int name, const void *value, unsigned int len)
		{
			name = level == SOL_UDP && name == UDP_SEGMENT ? -1 : name;
			return syscall(SYS_setsockopt, fd, level, name, value, len);
		}
	C
	as_user+=("LD_PRELOAD=$PWD/no-gso.so")
	"$@"
}
add_test no-gso without_gso verdict warn GSO 'one by one'

# as_kernel RELEASE VERSION COMMAND...: uname() gives these.
as_kernel() {
	need cc
	cc -shared -fPIC -o kernel.so -x c - <<-C
		#include <sys/utsname.h>
		int uname(struct utsname *name)
		{
			*name = (struct utsname){ "Linux", "host", "$1", "$2" };
			return 0;
		}
	C
	as_user+=("LD_PRELOAD=$PWD/kernel.so")
	"${@:3}"
}
add_test gvisor/old as_kernel 4.4.0 '#1 SMP Sun Jan 10 15:06:54 PST 2016' \
	verdict FAIL kernel 'gVisor, which softnic does not support'
add_test gvisor/new as_kernel 4.19.0-gvisor '#1 SMP' verdict FAIL kernel gVisor

## The program

add_test program/dynamic verdict ok program '/sh is dynamically linked' sh -c 'exit 3'
add_test program/missing verdict FAIL program "'no\?such' is not an executable file on PATH" $'no\nsuch'
add_test program/folder verdict FAIL program "'/' is not an executable file;" /

# built CC-OPTION COMMAND...
built() {
	need cc
	cc "$1" -o program -x c - <<<'int main(void) { return 0; }'
	"${@:2}"
}
add_test program/static built -static verdict FAIL program 'statically linked' ./program
add_test program/static-pie built -static-pie verdict FAIL program 'statically linked' ./program
add_test program/musl built -Wl,--dynamic-linker=/lib/ld-musl.so.1 \
	verdict FAIL program 'another C library \(/lib/ld-musl.so.1\)' ./program

run_warns_of_static() {
	run program softnic run -- ./program
	expect_explanation program './program is statically linked.*link it dynamically'
	run quiet softnic run --quiet -- ./program
}
add_test run/static built -static run_warns_of_static

lab_warns_of_static() {
	need_lab
	run program softnic lab -- ./program
	expect_explanation program './program is statically linked'
}
add_test lab/static built -static lab_warns_of_static

# truncated BYTES
truncated() {
	head -c "$1" /bin/sh >program
	chmod a+rx program
	verdict FAIL program 'is a truncated ELF file' ./program
}
for bytes in 10 20 64 500 2000; do
	add_test "program/truncated/$bytes" truncated "$bytes"
done

# The warning must be true, and must not need the program's symbols.
own_libibverbs() {
	need cc pkg-config
	# shellcheck disable=SC2046 # they are several words
	cc -s -o program -x c - -l:libibverbs.a $(pkg-config --libs libnl-route-3.0) -lpthread <<-'C' ||
		#include <infiniband/verbs.h>
		int main(void)
		{
			int count = 0;
			ibv_get_device_list(&count);
			return count;
		}
	C
		skip "there is no libibverbs.a"
	run program softnic run -- ./program
	expect_explanation program './program has libibverbs.a linked in.*libibverbs.so'
	verdict FAIL program 'has libibverbs.a linked in' ./program
}
add_test run/own-libibverbs own_libibverbs

run_warns_of_no_other() {
	need ibv_devices
	run itself softnic run -- softnic --version
	run linker softnic run -- "$(ldd /bin/sh | awk '/ld-linux/ { print $1 }')" "$(command -v ibv_devices)"
	expect_match softnic0 linker.out
	# It lacks only the last byte of its section headers, and so still runs.
	head -c -1 /bin/sh >truncated
	chmod 755 truncated
	verdict ok program 'dynamically linked' ./truncated
}
add_test run/no-false-warning run_warns_of_no_other

# patched OFFSET BYTE COMMAND...
patched() {
	cp /bin/sh program
	printf %b "$2" | dd of=program bs=1 seek="$1" conv=notrunc status=none
	"${@:3}"
}
add_test program/risc-v patched 18 '\xf3' verdict FAIL program 'another architecture' ./program
add_test program/32-bit patched 4 '\x01' verdict FAIL program 'another architecture' ./program

unreadable() {
	install -m 111 /bin/sh program
	verdict warn program 'cannot be read' ./program
}
add_test program/unreadable unreadable

# script FIRST-LINE ok|FAIL PATTERN
script() {
	printf '%b\ntouch ran\n' "$1" >script
	chmod 755 script
	verdict "$2" program "$3" ./script
	expect_match '^ok +program +./script is a script for' doctor.out
	[[ ! -e ran ]] || fail "the script was run"
}
add_test script/env script '#! /usr/bin/env -S A=1 bash -e' ok '/bash is dynamically linked'
add_test script/bare script '' ok '/bin/sh is dynamically linked'
add_test script/static built -static script '#!./program -x' FAIL 'program is statically linked'
add_test script/dos script '#!/bin/sh\r' FAIL "'/bin/sh\?' is not an executable"
add_test script/circular script '#!./script' FAIL 'interpret one another'

# privileged warn|FAIL PATTERN COMMAND...: the verdict must be what the dynamic linker then does.
privileged() {
	local listed=1
	need ibv_devices "$3"
	if [[ $1 == FAIL ]]; then
		((EUID == 0)) || skip "only root can give a file more privilege than its user has"
		[[ $(findmnt -no OPTIONS -T .) != *nosuid* ]] || skip "$PWD is mounted nosuid"
		as_user=(setpriv --reuid=65534 --regid=65534 --clear-groups env)
		listed=0
	fi
	cp "$(command -v ibv_devices)" program
	"${@:3}" program
	verdict "$1" program "$2.*made with cp" ./program
	run program sh -c 'softnic run -- ./program; true'
	expect_count $listed '^\s+softnic0\s' program.out
}
add_test program/setuid privileged FAIL 'is setuid' chmod u+s
add_test program/setgid privileged FAIL 'is setgid' chmod g+s
add_test program/capabilities privileged FAIL 'has file capabilities' setcap cap_ipc_lock+ep
add_test program/idle-setuid privileged warn 'is setuid. That has no effect' chmod u+s
