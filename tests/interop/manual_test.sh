# shellcheck shell=bash
# The command blocks of the README and the guides, each taken from its page and run as printed.
# manual_mpi_test.sh has those of the middleware, and applications_test.sh has the recipes.

# shellcheck source=tests/harness/shell/lab.sh
source "$SRCDIR/tests/harness/shell/lab.sh"
# shellcheck source=tests/harness/shell/manual.sh
source "$SRCDIR/tests/harness/shell/manual.sh"

prepare() {
	! command -v qemu-system-x86_64 >/dev/null || rxe-guest --fetch
}

## What the blocks presume

# is_up INTERFACE [WRAPPER]...: succeed if it has a carrier, in the namespace that WRAPPER enters.
is_up() {
	[[ $("${@:2}" ip -o link show "$1") == *'state UP'* ]]
}

# add_interface NAME ADDRESS: give this host an interface, whose cable ends on the same host.
add_interface() {
	ip -batch - <<-END
		link add $1 type veth peer name far-$1
		address add $2/24 dev $1
		link set far-$1 up
		link set $1 up
	END
	wait_until is_up "$1"
}

# make_peer_on_eth0: make_peer, but the interface of each host is eth0.
make_peer_on_eth0() {
	make_peer
	on_both_hosts sh -ec 'ip link set veth0 down; ip link set veth0 name eth0 up'
	wait_until is_up eth0
	# shellcheck disable=SC2154 # from lib.sh
	wait_until is_up eth0 "${enter_peer[@]}"
}

# make_my_test: make ./my-test. Under a rule that acts after a time, it waits for the rule's events.
# shellcheck disable=SC2016 # for the script
make_my_test() {
	need cc
	cc -D_GNU_SOURCE -I "$SRCDIR" -o self-transfer "$SRCDIR/tests/interop/self_transfer.c" \
		"$SRCDIR"/tests/harness/verbs/{buffer,cq,deadline,device,qp}.c -libverbs
	stand_in my-test 'case $SOFTNIC_FAULT in
		port-down,after=*) set -- events 2 ;;
		device-fatal,after=*) set -- events 1 ;;
	esac
	exec ./self-transfer "$@"'
}

# expect_decoded FILE FILTER WANTED: fail unless jq's FILTER makes WANTED of the capture's packets.
expect_decoded() {
	need jq
	expect_equal "$2 of $1" "$(softnic decode --json --packets "$1" | jq -c ".packets | $2")" "$3"
}

# A filter for expect_decoded. Load may cause a resend, which it leaves out.
SENDS='map(select((.name | test("^RC_SEND_(ONLY|LAST)")) and (.resent | not))) | length'

# pingpong_block: the block runs a pair of ibv_rc_pingpong, and both ends report their iterations.
pingpong_block() {
	need ibv_rc_pingpong
	sleep_until_listening "$TCP_PORT"
	run_block
	expect_count 2 '^1000 iters in ' block.out
}

## README.md

block_is_run README.md './quickstart demo' # by .ci/run, in a fresh Debian 13

# Only the block's own change of PATH finds softnic.
first_pingpong() {
	ln -s "$STAGE/build" build
	PATH=${PATH/"$STAGE/build/bin:"/} pingpong_block
	expect_decoded out.pcap "$SENDS" 2000
}
add_block_test readme/pingpong README.md ibv_rc_pingpong first_pingpong

## capturing.md

block_cannot_run docs/capturing.md ibdump "it needs a ConnectX"

# softnic sends through the kernel as Soft-RoCE does. The test's own privilege stands in for sudo.
capture_on_an_interface() {
	need tcpdump ibv_rc_pingpong
	make_peer_on_eth0
	stand_in stand-ins/sudo 'echo $$ >tcpdump.pid; exec "$@"'
	as_user='env' start block run-block block.sh
	wait_until grep -q 'listening on eth0' block.err
	SOFTNIC_NETDEV=eth0 pair ibv_rc_pingpong -g 0 -s 1024
	# tcpdump gets the packets in batches, and its file then grows in steps.
	wait_until sh -c 'find host1.pcap -size +100k | grep -q .'
	kill "$(<tcpdump.pid)"
	finish block
	expect_decoded host1.pcap 'map(.name) | unique' '["RC_ACK","RC_SEND_ONLY"]'
}
add_block_test capturing/interface docs/capturing.md 'tcpdump -i eth0' capture_on_an_interface

## check.md

# check_in_ci STATUS FINDINGS [ARGUMENT]: make test gives ./my-test that argument.
check_in_ci() {
	need make
	make_my_test
	printf 'test:\n\t./my-test %s\n' "${3-}" >Makefile
	run_to_status "$1" block run-block block.sh
	expect_match '^300 messages arrived$' block.out
	expect_equal "the findings" "$(grep -o 'CHECK FAILED ([a-z-]*)' block.out | sort -u)" "$2"
}
add_block_test check/correct docs/check.md 'make test' check_in_ci 0 ''
add_block_test check/wrong docs/check.md 'make test' check_in_ci 1 'CHECK FAILED (buffer-changed)' reuse

## congestion.md

# Load can only lower the rate. A link of 100 Mb/s carries 98 Mb/s of payload.
limited_rate() {
	need ib_write_bw
	sleep_until_listening "$TCP_PORT"
	run_block
	expect_count 2 '^ 65536 +200 +[0-9.]+ +(0\.0[0-9]*[1-9][0-9]*|0\.10*)\s' block.out
}
add_block_test congestion/rate docs/congestion.md 'rate=100M -- ib_write_bw' limited_rate

## decode.md

decoding_speed() {
	need python3 ib_write_bw /usr/bin/time
	ln -s "$SRCDIR/tests" tests
	sleep_until_listening "$TCP_PORT"
	run_block
	expect_count 2 '^ 65536 +15600 ' block.out
	expect_match '^[0-9.]+ s, [0-9]+ KiB$' block.err
	expect_equal "the megabytes of small.pcap" $(($(stat -c %s small.pcap) / 1000000)) 116
	(($(stat -c %s large.pcap) > 15600 * 65536)) || fail "large.pcap lacks some of the data"
}
TIME_LIMIT=300 add_block_test decode/speed docs/decode.md big.py decoding_speed

## development.md and install.md

block_cannot_run docs/development.md .ci/in-debian "it needs sudo; .ci/run does the same for Debian 13"
block_cannot_run docs/install.md dpkg-buildpackage "it needs sudo; .ci/install builds and unpacks the package"
block_cannot_run docs/install.md 'docker build' "it needs a Docker engine"
block_is_run docs/install.md 'make installcheck'      # by .ci/install clone
block_is_run docs/development.md '--enable-werror'    # by .ci/run, as its first build
block_is_run docs/development.md '--enable-fuzzing'   # by .ci/run, for a hundredth of the time

## devices.md

other_hosts() {
	need ibv_rc_pingpong
	make_peer_on_eth0
	echo "$SERVER_ADDRESS HOST_A" >hosts
	mount --bind hosts /etc/hosts
	take_command '# on host A' host-a.sh
	start a run-block host-a.sh
	wait_until is_listening a tcp "$TCP_PORT"
	on_peer run_block
	finish a
	expect_match 'remote address: .* GID ::ffff:198.51.100.1$' block.out
	expect_match '^1000 iters in ' block.out
	expect_match '^1000 iters in ' a.out
}
add_block_test devices/other-hosts docs/devices.md HOST_A other_hosts

two_devices() {
	pingpong_block
	expect_count 2 'GID ::ffff:127.0.0.2$' block.out
}
add_block_test devices/several docs/devices.md '-d softnic1' two_devices

one_device_for_each_interface() {
	need ibv_devinfo
	add_interface eth0 198.51.100.1
	add_interface eth1 203.0.113.1
	stand_in server 'exec ibv_devinfo -v'
	run_block
	expect_equal "the devices" "$(sed -En 's/^hca_id:|.*GID\[ *0\]:\s*::ffff:([0-9.]+).*/\1/p' block.out | xargs)" \
		'softnic0 198.51.100.1 softnic1 203.0.113.1'
}
add_block_test devices/interfaces docs/devices.md eth0,eth1 one_device_for_each_interface

## exercises.md

starting_an_exercise() {
	run_block
	expect_equal "the files" "$(echo ./*.[ch])" './common.h ./echo.c ./echo.h'
	expect_match 'softnic exercise echo --check' block.out
}
add_block_test exercises/start docs/exercises.md 'exercise echo$' starting_an_exercise

printing_a_solution() {
	need cc
	run_block
	cp block.out echo.c
	run check softnic exercise echo --check
	expect_match '^echo\.c passes' check.out
}
add_block_test exercises/solution docs/exercises.md --solution printing_a_solution

## faults.md

first_faults() {
	make_my_test
	run_block 1
	may_explain block
	expect_equal "the output" "$(<block.out)" \
		"$(printf '%s\n' '300 messages arrived'{,} 'event: port '{error,active})"
	expect_match '^self-transfer: .*reg_mr.*: Cannot allocate memory$' block.err
	expect_decoded lost-ack.pcap 'any(.resent)' true
}
add_block_test faults/first docs/faults.md lost-ack.pcap first_faults

# ./my-test lists and opens the device, allocates a PD and queries the GIDs. Each of its two QPs then
# takes seven calls.
each_call_in_turn() {
	local calls=18 statuses
	make_my_test
	mapfile -t statuses < <(seq $calls | sed 's/.*/1/')
	SOFTNIC_QUIET=1 run_block "${statuses[@]}"
	expect_equal "the output" "$(<block.out)" \
		"$(seq -f 'call %g: status 1' $calls; printf '300 messages arrived\ncall %d: status 0' $((calls + 1)))"
}
add_block_test faults/each-call docs/faults.md verb=setup each_call_in_turn

failed_work_requests() {
	make_my_test
	add_interface eth0 192.0.2.7
	run_block 1 1
	may_explain block
	expect_match '^self-transfer: send 10: remote access error$' block.err
	expect_match '^softnic: .*LOC_LEN_ERR.* injected' block.err
	expect_match '^self-transfer: send 1: remote invalid request error$' block.err
}
add_block_test faults/work-requests docs/faults.md status=REM_ACCESS_ERR failed_work_requests

# The second command needs a program that is running on softnic1.
lost_devices() {
	need ibv_asyncwatch
	make_my_test
	start watcher softnic run --devices 2 -- ibv_asyncwatch -d softnic1
	wait_until grep -q 'async event FD' watcher.out
	run_block
	may_explain block watcher
	expect_equal "the output" "$(<block.out)" 'event: local catastrophic error'
	wait_until grep -q IBV_EVENT_DEVICE_FATAL watcher.out
	run devices softnic run --devices 2 --quiet -- ibv_devices
	expect_equal "the devices" "$(grep -o 'softnic[0-9]' devices.out)" softnic0
}
add_block_test faults/devices docs/faults.md device-fatal lost_devices

## infiniband.md

pingpong_by_lid() {
	pingpong_block
	expect_count 4 'address: +LID 0x0*[1-9a-f].*GID ::$' block.out
}
add_block_test infiniband/pingpong docs/infiniband.md ibv_rc_pingpong pingpong_by_lid

## lab.md. lab_test.sh runs its block for MPI, and e2e/lab_faults_test.sh its two tests.

# The first command starts a shell, which reads the block's input.
first_labs() {
	need_lab
	need ibv_rc_pingpong mpirun
	sleep_until_listening "$TCP_PORT"
	run block sh -c "echo 'echo \$(hostname) \$(ls /sys/class/infiniband)' | run-block block.sh"
	expect_match '^h1 softnic0 softnic1$' block.out
	expect_count 2 '^1000 iters in ' block.out
	expect_equal "the hosts of the ranks" "$(grep -x 'h[0-9]' block.out | sort | xargs)" 'h1 h2 h3'
}
add_block_test lab/first docs/lab.md 'h1,h2,h3 hostname' first_labs

slow_port() {
	in_lab 2 1 sh -ec 'run-block block.sh; tc -n switch qdisc show dev h2-0'
	expect_match 'inet 198.18.0.2/24 .* rail0$' lab.out
	expect_match '^qdisc tbf .* rate 100Mbit ' lab.out
}
add_block_test lab/network docs/lab.md 'tc -n switch' slow_port

port_state_in_sysfs() {
	need ibstatus
	in_lab 2 1 run-block block.sh
	may_explain lab
	expect_match '^\s+state:\s+1: DOWN$' lab.out
}
add_block_test lab/sysfs docs/lab.md ibstatus port_state_in_sysfs

## tutorial.md

running_a_lesson() {
	run_block
	may_explain block
	expect_match 'first-exchange' block.out
	expect_match '^Lesson 3, send-recv' block.out
	expect_count 2 '^Receiver: posts a receive at last' block.out
	expect_decoded rnr.pcap 'any(.name == "RC_SEND_ONLY" and .resent)' true
}
add_block_test tutorial/demo docs/tutorial.md 'demo --list' running_a_lesson

# The command for another device runs on Soft-RoCE, in a guest.
changing_a_lesson() {
	need cc qemu-system-x86_64 busybox cpio xz
	[[ -w /dev/net/tun ]] || skip "/dev/net/tun is not writable"
	cp "$(checkout)"/examples/*.[ch] .
	take_command rxe0 on-rxe.sh
	run_block
	may_explain block
	expect_match '^Receiver: posts a receive at last' block.out
	expect_match 'RNR NAK' block.out
	rxe-guest --timeout 240 -- sh -e on-rxe.sh >rxe.out
	expect_match '^Receiver: posts a receive at last' rxe.out
}
TIME_LIMIT=300 add_block_test tutorial/build docs/tutorial.md 'cc -o rnr' changing_a_lesson

# expect_client_and_server HOST: the block's client reached HOST, and both programs came to their end.
expect_client_and_server() {
	expect_match "^Client: connected to $1" block.out
	expect_match '^Client: sent "goodbye", and got "GOODBYE"' block.out
	expect_match '^Server: the client has disconnected' block.out
}

building_client_and_server() {
	need cc
	cp "$(checkout)"/examples/{server,client}.c .
	run_block
	expect_client_and_server 127.0.0.1
}
add_block_test tutorial/client-server docs/tutorial.md 'cc -o server' building_client_and_server

client_and_server_in_a_lab() {
	need_lab
	cp "$STAGE"/build/lib/softnic/{server,client} .
	run_block
	expect_client_and_server h2
}
add_block_test tutorial/lab docs/tutorial.md './client h2' client_and_server_in_a_lab
