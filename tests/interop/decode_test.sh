# shellcheck shell=bash
# The HTML page of softnic decode, in Chromium.

# shellcheck source=tests/harness/shell/decode.sh
source "$SRCDIR/tests/harness/shell/decode.sh"

in_chromium() {
	need chromium
	check page "$1"
}

for name in overview ladder every_packet hostile_text long_capture; do
	TIME_LIMIT=180 add_test "page/${name//_/-}" in_chromium "$name"
done

TIME_LIMIT=180 add_test congestion/random-traffic check congestion random_traffic 150
TIME_LIMIT=180 add_test congestion/many-flows check congestion many_flows
TIME_LIMIT=180 add_test evidence/damaged-captures check evidence damaged_captures 31 500
TIME_LIMIT=180 add_test formats/endless check formats endless
