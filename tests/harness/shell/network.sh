# shellcheck shell=bash
# What the tests of --network share.

# drop_lateness_warnings: a loaded machine may rightly say that it cannot keep up.
drop_lateness_warnings() {
	sed -i '/^softnic: .*--network: this machine cannot keep up/d' ./*.err
}

# with_network SPEC COMMAND...: programs run with that value of --network.
with_network() {
	OPTIONS+=(--network "$1")
	"${@:2}"
	drop_lateness_warnings
}

# reported_mbps FILE...: print the sum of the rates that ib_*_bw has reported there, in Mb/s.
reported_mbps() {
	awk '$1 ~ /^[0-9]+$/ && NF == 5 { sum += $1 * 8 * $5 } END { print sum }' "$@"
}

# expect_within WHAT VALUE LEAST MOST: fail, naming WHAT, unless the number VALUE is in that range.
expect_within() {
	awk -v value="$2" -v least="$3" -v most="$4" 'BEGIN { exit !(value >= least && value <= most) }' ||
		fail "$1 is '$2', and not from $3 to $4"
}
