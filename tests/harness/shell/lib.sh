# shellcheck shell=bash
# What the shell tests share. A file NAME_test.sh defines functions and declares its tests:
#
#	rc_pingpong() {
#		pair ibv_rc_pingpong -g 0
#		expect_match '^1000 iters' client.out
#	}
#	add_test rc rc_pingpong              # once; TIME_LIMIT=SECONDS in front replaces the 60
#	add_test_everywhere rc rc_pingpong   # on each link and back end, on loopback and on a veth pair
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

# In place of softnic run, which would start the daemon before the program can.
# shellcheck disable=SC2034 # for the tests
PRELOADED=(env "LD_PRELOAD=$STAGE/build/lib/softnic/libsoftnic-preload.so")

## Verdicts

fail() {
	echo "failed: $*" >&2
	exit 1
}

skip() {
	echo "$*" >skipped
	exit 77
}

# need PROGRAM...
need() {
	local program
	for program; do
		command -v "$program" >/dev/null || skip "$program is not installed"
	done
}

need_namespaces() {
	[[ $ISOLATED ]] || skip "namespaces are refused"
}

## Checks. Patterns are extended regular expressions.

# expect_equal WHAT ACTUAL WANTED
expect_equal() {
	[[ $2 == "$3" ]] || fail "$1 is '$2', not '$3'"
}

# expect_match PATTERN FILE
expect_match() {
	grep -Eq -- "$1" "$2" || fail "no line of $2 matches '$1'"
}

# expect_count N PATTERN FILE
expect_count() {
	expect_equal "the number of lines of $3 that match '$2'" "$(grep -Ec -- "$2" "$3")" "$1"
}

# expect_explanation NAME PATTERN: softnic wrote exactly one line to NAME's stderr, and it matches.
expect_explanation() {
	expect_count 1 '^softnic:' "$1.err"
	expect_match "^softnic: .*$2" "$1.err"
	may_explain "$1"
}

# may_explain NAME...
may_explain() {
	local name
	for name; do explained[$name.err]=1; done
}

expect_no_other_explanation() {
	local file
	for file in *.err; do
		[[ ${explained[$file]-} ]] || expect_count 0 '^softnic:' "$file"
	done
}

# wait_until COMMAND...: for some 20 seconds at most.
wait_until() {
	local until=$((SECONDS + 20))
	until "$@"; do
		((SECONDS < until)) || fail "waited in vain for: $*"
		sleep 0.02
	done
}

## Processes. NAME's output goes to NAME.out and NAME.err.

# start NAME COMMAND...
start() {
	[[ ! -e $1.err ]] || fail "the name $1 is used twice"
	echo "$1: ${*:2}"
	touch "$1.out" "$1.err"
	"${enter[@]}" "${as_user[@]}" "${@:2}" >"$1.out" 2>"$1.err" &
	PIDS[$1]=$!
}

# finish NAME [STATUS]: wait for its end, with STATUS, or else 0.
finish() {
	local status=0
	wait "${PIDS[$1]}" || status=$?
	expect_equal "the exit status of $1" "$status" "${2:-0}"
}

# run NAME COMMAND...
run() {
	run_to_status 0 "$@"
}

# run_to_status STATUS NAME COMMAND...
run_to_status() {
	start "${@:2}"
	finish "$2" "$1"
}

# is_listening NAME tcp|udp PORT
is_listening() {
	local pid=${PIDS[$1]} state=0A
	[[ $2 == tcp ]] || state=07
	kill -0 "$pid" 2>/dev/null || fail "$1 ended before it listened on port $3"
	grep -Eqs "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$3") [0-9A-F:]+ $state " "/proc/$pid/net/$2"{,6}
}

# The test's PID namespace has no daemon but its own.
daemons() {
	grep -lsx softnic-daemon /proc/[0-9]*/comm | cut -d/ -f3
}

## Pairs, under softnic run. They are named server and client, followed by $PAIR if it is set.

# start_server PROGRAM...: returns once it listens.
start_server() {
	start "server${PAIR-}" softnic run "${OPTIONS[@]}" "${SERVER_OPTIONS[@]}" -- "$@"
	wait_until is_listening "server${PAIR-}" tcp "$TCP_PORT"
}

# start_client PROGRAM...: the server's address becomes its last argument.
start_client() {
	on_peer start "client${PAIR-}" softnic run "${OPTIONS[@]}" "${CLIENT_OPTIONS[@]}" -- \
		"$@" "$SERVER_ADDRESS"
}

finish_pair() {
	finish "client${PAIR-}"
	finish "server${PAIR-}"
}

# pair PROGRAM...: both ends must succeed.
pair() {
	start_server "$@"
	start_client "$@"
	finish_pair
}

# compare [OPTION]...: a pair of verbs-compare, in which each case that is named must have run.
compare() {
	local cases=send name
	[[ ! " $* " =~ \ --only\ ([^ ]+) ]] || cases=${BASH_REMATCH[1]}
	pair verbs-compare "$@"
	for name in ${cases//,/ }; do expect_match "^$name +ok " "client${PAIR-}.out"; done
	expect_equal "what was not ok" "$(sed -E '/^[a-z-]+ +ok |^ud-burst /d' "client${PAIR-}.out")" ''
}

# perftest TOOL ITERATIONS [OPTION]...: a pair of ib_*, which must report that many iterations.
perftest() {
	need "$1"
	pair "$1" -F -n "${@:2}"
	expect_match "^ *[0-9]+\s+$2\s+[0-9.]+\s" "client${PAIR-}.out"
}

## Settings. Each wraps the rest of its arguments, so they combine.

# with_io uring|sockets|shm COMMAND...: UDP through that back end, or shared memory.
with_io() {
	[[ $1 != uring ]] || "${as_user[@]}" no-io-uring --check || skip "io_uring is refused"
	export SOFTNIC_LINK=udp SOFTNIC_IO=$1
	[[ $1 != shm ]] || SOFTNIC_LINK=auto SOFTNIC_IO=auto
	OPTIONS+=(--link "$SOFTNIC_LINK" --io "$SOFTNIC_IO")
	"${@:2}"
}

on_loopback() {
	"$@"
}

# on_veth COMMAND...: clients run on the peer, and both ends have --netdev.
on_veth() {
	make_peer
	OPTIONS+=(--netdev veth0)
	"$@"
}

# on_peer COMMAND...: what it starts runs in the peer's namespace, if there is one.
on_peer() {
	local enter=("${enter_peer[@]}")
	"$@"
}

# on_both_hosts PROGRAM...: set something up here and on the peer, with privilege.
on_both_hosts() {
	"$@"
	"${enter_peer[@]}" "$@"
}

has_own_network() {
	[[ ! /proc/$1/ns/net -ef /proc/self/ns/net ]]
}

has_carrier() {
	[[ $("$@" ip -o link show veth0) == *'state UP'* ]]
}

# A second host. Each has a veth0 with MTU 1500, on which GID 0 is IPv4 and GID 2 is IPv6.
# This one is 198.51.100.1 and 2001:db8::1, and the peer's addresses end in 2.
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

host_setup() {
	printf '%s\n' "link set lo up" "address add 198.51.100.$1/24 dev veth0" \
		"address add 2001:db8::$1/64 dev veth0 nodad" "link set veth0 up"
}

## Declaring tests. add_test NAME COMMAND... comes from one-test.

add_test_per_io() {
	local io
	for io in "${BACK_ENDS[@]}"; do add_test "$1/$io" with_io "$io" "${@:2}"; done
}

add_test_per_link() {
	add_test_per_io "$@"
	add_test "$1/shm" with_io shm "${@:2}"
}

add_test_everywhere() {
	add_test_per_link "$1/loopback" on_loopback "${@:2}"
	add_test_per_io "$1/veth" on_veth "${@:2}"
}
