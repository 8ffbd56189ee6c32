# shellcheck shell=bash
# softnic decode: its page in Chromium, long captures, and more mutants than the quick suite has.

# check SCRIPT [ARG]...
check() {
	need python3
	run check python3 -B "$SRCDIR/tests/e2e/decode/$1.py" "${@:2}"
}

in_chromium() {
	need chromium
	check page "$1"
}

for name in ladder every_packet hostile_text long_story; do
	TIME_LIMIT=180 add_test "page/${name//_/-}" in_chromium "$name"
done
for name in million never_answered too_many_qps; do
	TIME_LIMIT=300 add_test "${name//_/-}" check big "$name"
done
TIME_LIMIT=300 add_test fuzz check fuzz 1000 3000
