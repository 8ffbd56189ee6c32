# shellcheck shell=bash
# softnic decode on long captures, and on more mutated captures than the quick suite tries.

# shellcheck source=tests/harness/shell/decode.sh
source "$SRCDIR/tests/harness/shell/decode.sh"

for name in million never_answered too_many_qps; do
	TIME_LIMIT=300 add_test "${name//_/-}" check big "$name"
done
TIME_LIMIT=300 add_test fuzz check fuzz 1000 3000
