# shellcheck shell=bash
# Runs the stock tools, on loopback or across a veth pair, and prints their figures.
# shellcheck disable=SC2016 # single quotes hold awk's fields

TCP_PORT=18615
ADDRESS=127.0.0.1 # of the server
ON_PEER=()        # the command prefix that runs a client in its namespace
PRELOAD=$BUILD/bench/.libs/no-sleep.so # the libraries that perftest gets besides softnic's

make_peer() {
	unshare --net sleep infinity &
	for _ in {1..500}; do [[ /proc/$!/ns/net -ef /proc/self/ns/net ]] && sleep 0.01; done
	peer=(nsenter "--net=/proc/$!/ns/net")
	ip link add veth0 mtu 1500 up type veth peer name veth0 mtu 1500 netns $!
	ip address add 198.51.100.1/24 dev veth0
	"${peer[@]}" ip -batch - <<<$'link set lo up\naddress add 198.51.100.2/24 dev veth0\nlink set veth0 up'
}

on_veth() { # COMMAND...
	local ADDRESS=198.51.100.1 ON_PEER=("${peer[@]}")
	"$@"
}

on_both_hosts() { # COMMAND...
	"$@"
	"${peer[@]}" "$@"
}

start_server() { # COMMAND...
	"$@" >"$SCRATCH/server.log" 2>&1 &
	SERVER=$!
	for _ in {1..1000}; do
		[[ -z $(ss -Hltn "sport = $TCP_PORT") ]] || return 0
		sleep 0.01
	done
	die "the server did not start: $(<"$SCRATCH/server.log")"
}

run_alone() { # COMMAND...
	timeout 120 "$@" >"$SCRATCH/client.log" 2>&1 ||
		die "$* failed: $(head -n 40 "$SCRATCH/client.log")"
}

run_client() { # COMMAND...
	run_alone "${ON_PEER[@]}" "$@"
	wait "$SERVER" || die "the server of $* failed: $(<"$SCRATCH/server.log")"
}

from_client() { # AWK-PROGRAM
	awk "$1" "$SCRATCH/client.log"
}

# perftest 'SOFTNIC-OPTIONS' TOOL ARG...: prints microseconds, Gb/s, or for 8 bytes M/s.
perftest() {
	local options column=5 tool=("${@:2}" -F -p "$TCP_PORT")

	read -ra options <<<"$1"
	[[ $2 == *_lat ]] || tool+=(--report_gbits -N)
	[[ $2 == *_lat || " $* " == *" -s 8 "* ]] || column=4
	tool=("${SOFTNIC_RUN[@]}" "${options[@]}" --
		sh -c 'LD_PRELOAD=$LD_PRELOAD:$0 exec "$@"' "$PRELOAD" "${tool[@]}")
	start_server "${tool[@]}"
	run_client "${tool[@]}" "$ADDRESS"
	from_client "\$1 ~ /^[0-9]+\$/ { print \$$column }"
}

# ucx TRANSPORTS TEST ARG...: prints the same units as perftest.
ucx() {
	local figure='$7 * 1048576 * 8 / 1e9'
	# A ucx_perftest that was built with MPI wants mpirun unless its input is a terminal.
	local tool=(sh -c 'exec "$@" </dev/ptmx' -
		env "UCX_TLS=$1" UCX_NET_DEVICES=lo UCX_WARN_UNUSED_ENV_VARS=n ucx_perftest -p "$TCP_PORT")

	[[ " $* " != *" -s 8 "* ]] || figure='$9 / 1e6'
	[[ $2 != *_lat ]] || figure='$3'
	start_server "${tool[@]}"
	run_client "${tool[@]}" "$ADDRESS" -t "${@:2}"
	from_client "\$1 == \"Final:\" { print $figure }"
}
