# shellcheck shell=bash
# What the tests of softnic decode share.

# check SCRIPT [ARG]...: run tests/e2e/decode/SCRIPT.py, which must succeed.
check() {
	need python3
	run check python3 -B "$SRCDIR/tests/e2e/decode/$1.py" "${@:2}"
}
