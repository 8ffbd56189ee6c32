# shellcheck shell=bash
# Runs measurements in pairs, notes the placement of the cores around them, and keeps the samples.
# A measurement is a command that prints one figure. It starts softnic with "${SOFTNIC_RUN[@]}".

UDP_PORT=4791
SOFTNIC_RUN=("$BUILD/bin/softnic" run)

# table LINK TITLE: begins a table. If LINK is auto, which is shared memory, its rows are reported
# for each placement.
table() {
	table_title=$2
	is_split=0
	[[ $1 != auto ]] || is_split=1
}

link_name() { # LINK
	if [[ $1 == auto ]]; then echo "shared memory"; else echo UDP; fi
}

placement() {
	"$BUILD/bench/shm-floor" line-latency |
		awk -v near_us="${NEAR_US:-0.15}" '{ print $1 < near_us ? "near" : "far" }'
}

# The baseline has a port of its own, so that the two builds do not share a daemon.
on_baseline() { # COMMAND...
	local UDP_PORT=$((UDP_PORT + 1))
	# shellcheck disable=SC2034 # the measurements read it
	local SOFTNIC_RUN=("$BASELINE/bin/softnic" run --port "$UDP_PORT")

	"$@"
}

# run_role ROLE COMMAND...: sets the caller's figures[ROLE], and its placements[ROLE] to the
# placement that held before and after the command, or to "changed".
run_role() {
	local before=$last_placement

	figures[$1]=$("${@:2}")
	[[ ${figures[$1]} =~ ^[0-9.]+(e[+-]?[0-9]+)?$ ]] ||
		die "${*:2} gave no figure: $(cat "$SCRATCH"/*.log)"
	last_placement=$(placement)
	placements[$1]=$before
	[[ $before == "$last_placement" ]] || placements[$1]=changed
}

add_sample() { # TABLE ROW [OTHER-ROLE]
	local cores=${placements[ours]}

	[[ ${placements[${3:-ours}]} == "$cores" ]] || cores=changed
	printf '%s\t%s\t%s\t%s\t%s\t%s\n' "$1" "$2" "$is_split" "$cores" "${figures[ours]}" \
		"${3:+${figures[$3]}}" >>"$SCRATCH/samples"
}

# row TITLE COMMAND... [versus REFERENCE-COMMAND...]: takes one sample of a row. COMMAND runs between
# the baseline and the reference, so that it is next to both. Even rounds reverse the order.
row() {
	local title=$1 ours=() reference=() roles=(baseline ours reference) role last_placement
	local -A figures placements

	shift
	while (($#)) && [[ $1 != versus ]]; do
		ours+=("$1")
		shift
	done
	reference=("${@:2}")
	((ROUND % 2)) || roles=(reference ours baseline)
	last_placement=$(placement)
	for role in "${roles[@]}"; do
		case $role in
		baseline) [[ -z $BASELINE ]] || run_role baseline on_baseline "${ours[@]}" ;;
		ours) run_role ours "${ours[@]}" ;;
		reference) ((!${#reference[@]})) || run_role reference "${reference[@]}" ;;
		esac
	done
	add_sample "$table_title" "$title" "${reference[0]:+reference}"
	[[ -z $BASELINE ]] || add_sample "${table_title%%;*}; the baseline" "$title" baseline
}

report_samples() {
	awk -f "$SOURCE/report.awk" "$SCRATCH/samples"
	rm "$SCRATCH/samples"
}
