# shellcheck shell=bash
# How the benchmark runs a pair of programs, and keeps and prints their figures.
# Its caller sets BUILD and SCRATCH.

TCP_PORT=18615
ADDRESS=127.0.0.1 # of the server
ON_PEER=()        # the command prefix that runs a client in its namespace
WRAPPER=()        # the command prefix of a tool, inside softnic run
server=

die() {
	echo "bench: $*" >&2
	exit 1
}

record() { # NAME VALUE
	[[ $2 =~ ^[0-9.e+-]+$ ]] || die "$1 gave no figure: $(cat "$SCRATCH"/*.log)"
	echo "$2" >>"$SCRATCH/$1"
}

record_from_client() { # NAME AWK-PROGRAM
	record "$1" "$(awk "$2" "$SCRATCH/client.log")"
}

median() { # NAME
	sort -g "$SCRATCH/$1" |
		awk '{ v[NR] = $1 } END { print (v[int((NR + 1) / 2)] + v[int(NR / 2) + 1]) / 2 }'
}

start_server() { # COMMAND...
	"$@" >"$SCRATCH/server.log" 2>&1 &
	server=$!
	for _ in {1..1000}; do
		[[ -z $(ss -Hltn "sport = $TCP_PORT") ]] || return 0
		sleep 0.01
	done
	die "the server did not start: $(<"$SCRATCH/server.log")"
}

run_alone() { # COMMAND...
	timeout 120 "$@" >"$SCRATCH/client.log" 2>&1 || die "$* failed: $(<"$SCRATCH/client.log")"
}

run_client() { # COMMAND...
	run_alone "${ON_PEER[@]}" "$@"
	wait "$server" || die "the server of $* failed: $(<"$SCRATCH/server.log")"
}

# perftest NAME 'SOFTNIC-OPTIONS' TOOL ARG...: records microseconds, Gb/s, or for 8 bytes M/s.
perftest() {
	local options column=5 tool=("${@:3}" -F -p "$TCP_PORT")

	read -ra options <<<"$2"
	[[ $3 == *_lat ]] || tool+=(--report_gbits -N)
	[[ $3 == *_lat || " $* " == *" -s 8 "* ]] || column=4
	tool=("$BUILD/bin/softnic" run "${options[@]}" -- "${WRAPPER[@]}" "${tool[@]}")
	start_server "${tool[@]}"
	run_client "${tool[@]}" "$ADDRESS"
	record_from_client "$1" "\$1 ~ /^[0-9]+\$/ { print \$$column }"
}

# ucx NAME TRANSPORTS AWK-EXPRESSION ARG...: the expression reads the line of final figures.
ucx() {
	# A ucx_perftest that was built with MPI wants mpirun unless its input is a terminal.
	local tool=(sh -c 'exec "$@" </dev/ptmx' -
		env "UCX_TLS=$2" UCX_NET_DEVICES=lo UCX_WARN_UNUSED_ENV_VARS=n ucx_perftest -p "$TCP_PORT")

	start_server "${tool[@]}"
	run_client "${tool[@]}" "$ADDRESS" "${@:4}"
	record_from_client "$1" "\$1 == \"Final:\" { print $3 }"
}

heading() { # TITLE
	printf '\n%-48s %9s %9s %7s   %s\n' "$1" ours reference ratio target
}

# row TITLE OURS [REFERENCE [most|least RATIO]]
row() {
	awk -v title="$1" -v ours="$(median "$2")" -v theirs="${3:+$(median "$3")}" -v way="${4-}" \
		-v goal="${5-}" 'BEGIN {
		printf "  %-46s %9.2f", title, ours
		if (theirs)
			printf " %9.2f %7.2f", theirs, ours / theirs
		if (way) {
			met = way == "most" ? ours / theirs <= goal : ours / theirs >= goal
			printf "   at %s %s%s", way, goal, met ? "" : ": MISSED"
		}
		printf "\n"
	}'
}
