# shellcheck shell=bash
# What the shell tests share. A file NAME_test.sh defines functions and declares its tests:
#
#	rc_pingpong() {
#		pair ibv_rc_pingpong -g 0
#		expect_match '^1000 iters' client.out
#	}
#	add_test rc rc_pingpong              # once; TIME_LIMIT=SECONDS in front replaces the 60
#	add_test_everywhere rc rc_pingpong   # on each link, on loopback and on a veth pair
#
# A test runs under set -e, in a folder and in network and PID namespaces of its own, where it may
# use ip and nft. What it gives to start, run or pair has no privilege, and finds softnic and the
# test programs on PATH. A line from softnic on stderr fails the test unless it was expected.
# A file's prepare(), if it has one, runs first and outside the namespaces, to download things.

BACK_ENDS=(uring sockets) # of the UDP link
PATH=$STAGE/build/tests/harness/tools:$SRCDIR/tests/harness/tools:$STAGE/build/tests:$PATH
PATH=$STAGE/build/bin:$STAGE/build/tests/harness/programs:$STAGE/build/tests/e2e/programs:$PATH

OPTIONS=()        # for softnic run, at both ends of a pair
SERVER_OPTIONS=() # and at one end only
CLIENT_OPTIONS=()
SERVER_ADDRESS=127.0.0.1
TCP_PORT=18515 # where the server of a pair listens

declare -A PIDS=() # by the name given to start
declare -A explained=()
enter=() enter_peer=()

as_user=(setpriv --inh-caps=-all --ambient-caps=-all --no-new-privs)
((EUID)) || as_user+=(--reuid=65534 --regid=65534 --clear-groups)
as_user+=(env) # setpriv would search PATH while it still has its privilege

# A test uses this in place of softnic run if the program itself must start the daemon.
# shellcheck disable=SC2034 # for the tests
PRELOADED=(env "LD_PRELOAD=$STAGE/build/lib/softnic/libsoftnic-preload.so")

## Verdicts

# fail MESSAGE...: end the test as failed.
fail() {
	echo "failed: $*" >&2
	exit 1
}

# skip REASON...: end the test as skipped.
skip() {
	echo "$*" >skipped
	exit 77
}

# need PROGRAM...: skip the test unless each program is installed.
need() {
	local program
	for program; do
		command -v "$program" >/dev/null || skip "$program is not installed"
	done
}

# has_part LIBRARY: succeed unless configure has left out the part for libfabric or liburing.
has_part() {
	grep -qx "#define SN_HAS_${1^^} 1" "$BUILD/config.h"
}

# need_part LIBRARY...: skip the test unless the build has each of these parts.
need_part() {
	local library
	for library; do has_part "$library" || skip "softnic was built without $library"; done
}

# with_part LIBRARY COMMAND...: run COMMAND, or skip the test if the build lacks that part.
with_part() {
	need_part "$1"
	"${@:2}"
}

# need_namespaces: skip the test unless it has namespaces of its own.
need_namespaces() {
	[[ $ISOLATED ]] || skip "namespaces are refused"
}

## Checks. Patterns are extended regular expressions.

# expect_equal WHAT ACTUAL WANTED: fail, naming WHAT, unless the two strings are equal.
expect_equal() {
	[[ $2 == "$3" ]] || fail "$1 is '$2', not '$3'"
}

# expect_match PATTERN FILE: fail unless a line of FILE matches.
expect_match() {
	grep -Eq -- "$1" "$2" || fail "no line of $2 matches '$1'"
}

# expect_count N PATTERN FILE: fail unless exactly N lines of FILE match.
expect_count() {
	expect_equal "the number of lines of $3 that match '$2'" "$(grep -Ec -- "$2" "$3")" "$1"
}

# expect_explanation NAME PATTERN: softnic wrote exactly one line to NAME's stderr, and it matches.
expect_explanation() {
	expect_count 1 '^softnic:' "$1.err"
	expect_match "^softnic: .*$2" "$1.err"
	may_explain "$1"
}

# may_explain NAME...: allow any lines from softnic on the stderr of these processes.
may_explain() {
	local name
	for name; do explained[$name.err]=1; done
}

# expect_no_other_explanation: fail if softnic wrote a line that the test did not expect or allow.
expect_no_other_explanation() {
	local file
	for file in *.err; do
		[[ ${explained[$file]-} ]] || expect_count 0 '^softnic:' "$file"
	done
}

# wait_until COMMAND...: repeat COMMAND until it succeeds, and fail after about 20 seconds.
wait_until() {
	local until=$((SECONDS + 20))
	until "$@"; do
		((SECONDS < until)) || fail "timed out waiting for: $*"
		sleep 0.02
	done
}

## Processes. NAME's output goes to NAME.out and NAME.err.

# start NAME COMMAND...: start COMMAND in the background, without privilege. Its PID is
# ${PIDS[NAME]}.
start() {
	[[ ! -e $1.err ]] || fail "the name $1 is used twice"
	echo "$1: ${*:2}"
	touch "$1.out" "$1.err"
	"${enter[@]}" "${as_user[@]}" "${@:2}" >"$1.out" 2>"$1.err" &
	PIDS[$1]=$!
}

# finish NAME [STATUS]: wait for NAME to end, and fail unless it has STATUS, which is 0 by default.
finish() {
	local status=0
	wait "${PIDS[$1]}" || status=$?
	expect_equal "the exit status of $1" "$status" "${2:-0}"
}

# run NAME COMMAND...: start COMMAND, and fail unless it ends with status 0.
run() {
	run_to_status 0 "$@"
}

# run_to_status STATUS NAME COMMAND...: start COMMAND, and fail unless it ends with STATUS.
run_to_status() {
	start "${@:2}"
	finish "$2" "$1"
}

# is_listening NAME tcp|udp PORT: succeed if a socket listens on PORT in NAME's network namespace.
# The test fails if NAME has ended.
is_listening() {
	local pid=${PIDS[$1]} state=0A
	[[ $2 == tcp ]] || state=07
	kill -0 "$pid" 2>/dev/null || fail "$1 ended before it listened on port $3"
	grep -Eqs "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$3") [0-9A-F:]+ $state " "/proc/$pid/net/$2"{,6}
}

# daemons: print the PID of each softnic daemon. The test's PID namespace holds only its own.
daemons() {
	grep -lsx softnic-daemon /proc/[0-9]*/comm | cut -d/ -f3
}

## Pairs, under softnic run. They are named server and client, followed by $PAIR if it is set.

# start_server PROGRAM...: start the server, and return once it listens on $TCP_PORT.
start_server() {
	start "server${PAIR-}" softnic run "${OPTIONS[@]}" "${SERVER_OPTIONS[@]}" -- "$@"
	wait_until is_listening "server${PAIR-}" tcp "$TCP_PORT"
}

# start_client PROGRAM...: start the client, with the server's address as its last argument.
start_client() {
	on_peer start "client${PAIR-}" softnic run "${OPTIONS[@]}" "${CLIENT_OPTIONS[@]}" -- \
		"$@" "$SERVER_ADDRESS"
}

# finish_pair: wait for the client and the server, which must both succeed.
finish_pair() {
	finish "client${PAIR-}"
	finish "server${PAIR-}"
}

# pair PROGRAM...: run PROGRAM as the server and as the client, which must both succeed.
pair() {
	start_server "$@"
	start_client "$@"
	finish_pair
}

# compare [OPTION]...: run a pair of verbs-compare, and fail unless each named case has run and
# passed.
compare() {
	local cases=send name
	[[ ! " $* " =~ \ --only\ ([^ ]+) ]] || cases=${BASH_REMATCH[1]}
	pair verbs-compare "$@"
	for name in ${cases//,/ }; do expect_match "^$name +ok " "client${PAIR-}.out"; done
	expect_equal "what was not ok" "$(sed -E '/^[a-z-]+ +ok |^ud-burst /d' "client${PAIR-}.out")" ''
}

# perftest TOOL ITERATIONS [OPTION]...: run a pair of ib_*, which must report that many iterations.
perftest() {
	need "$1"
	pair "$1" -F -n "${@:2}"
	expect_match "^ *[0-9]+\s+$2\s+[0-9.]+\s" "client${PAIR-}.out"
}

## Settings. Each runs the rest of its arguments as a command, so they can be combined.

# with_io uring|sockets|shm COMMAND...: programs use UDP through that back end, or shared memory.
with_io() {
	[[ $1 != uring ]] || "${as_user[@]}" no-io-uring --check || skip "io_uring is refused"
	export SOFTNIC_LINK=udp SOFTNIC_IO=$1
	[[ $1 != shm ]] || SOFTNIC_LINK=auto SOFTNIC_IO=auto
	OPTIONS+=(--link "$SOFTNIC_LINK" --io "$SOFTNIC_IO")
	"${@:2}"
}

# with_fault RULE COMMAND...: programs run under that rule of --fault.
with_fault() {
	OPTIONS+=(--fault "$1")
	"${@:2}"
}

# on_loopback COMMAND...: both ends run on this host.
on_loopback() {
	"$@"
}

# on_veth COMMAND...: clients run on the peer, and both ends have --netdev.
on_veth() {
	make_peer
	OPTIONS+=(--netdev veth0)
	"$@"
}

# on_peer COMMAND...: what COMMAND starts runs in the peer's namespace, if there is one.
on_peer() {
	local enter=("${enter_peer[@]}")
	"$@"
}

# on_both_hosts PROGRAM...: set something up here and on the peer, with privilege.
on_both_hosts() {
	"$@"
	"${enter_peer[@]}" "$@"
}

# has_own_network PID: succeed if that process is in another network namespace than the test.
has_own_network() {
	[[ ! /proc/$1/ns/net -ef /proc/self/ns/net ]]
}

# has_carrier [WRAPPER]...: succeed if veth0 is up, in the namespace that WRAPPER enters.
has_carrier() {
	[[ $("$@" ip -o link show veth0) == *'state UP'* ]]
}

# make_peer: create a second host. Each host has a veth0 with MTU 1500, on which GID 0 is IPv4 and
# GID 2 is IPv6. This host is 198.51.100.1 and 2001:db8::1, and the peer's addresses end in 2.
make_peer() {
	need_namespaces
	unshare --net sleep infinity &
	wait_until has_own_network $!
	enter_peer=(nsenter "--net=/proc/$!/ns/net")
	ip link add veth0 mtu 1500 type veth peer name veth0 mtu 1500 netns $!
	host_setup 1 | ip -batch -
	host_setup 2 | "${enter_peer[@]}" ip -batch -
	wait_until has_carrier
	wait_until has_carrier "${enter_peer[@]}"
	SERVER_ADDRESS=198.51.100.1
}

# host_setup NUMBER: print the commands for ip -batch that give a host the addresses ending in
# NUMBER.
host_setup() {
	printf '%s\n' "link set lo up" "address add 198.51.100.$1/24 dev veth0" \
		"address add 2001:db8::$1/64 dev veth0 nodad" "link set veth0 up"
}

## Declaring tests. add_test NAME COMMAND... comes from one-test.

# add_test_per_io NAME COMMAND...: declare the test once for each I/O back end of UDP.
add_test_per_io() {
	local io
	for io in "${BACK_ENDS[@]}"; do add_test "$1/$io" with_io "$io" "${@:2}"; done
}

# add_test_per_link NAME COMMAND...: declare the test for each back end of UDP, and for shared
# memory.
add_test_per_link() {
	add_test_per_io "$@"
	add_test "$1/shm" with_io shm "${@:2}"
}

# add_test_everywhere NAME COMMAND...: declare the test for each link on loopback, and for each back
# end of UDP on a veth pair.
add_test_everywhere() {
	add_test_per_link "$1/loopback" on_loopback "${@:2}"
	add_test_per_io "$1/veth" on_veth "${@:2}"
}
