# shellcheck shell=bash
# Programs under sanitizers, valgrind and gdb, which must find nothing to report.

# shellcheck source=tests/harness/shell/transfer.sh
source "$SRCDIR/tests/harness/shell/transfer.sh"

ROUNDS=40

expect_no_report() {
	expect_equal "the reports" "$(cat server.err client.err)" ''
}

# sanitized COMPILER SANITIZERS. GCC's runtime comes after the preload, and clang's before it.
sanitized() {
	need "$1"
	"$1" -g -O1 "-fsanitize=$2" "-I$SRCDIR" -o sanitized \
		"$SRCDIR"/tests/harness/programs/{cm_,}transfer.c \
		"$SRCDIR"/tests/harness/verbs/{deadline,pattern}.c -libverbs -lrdmacm
	export ASAN_OPTIONS=detect_leaks=1
	transfer ./sanitized
	expect_no_report
}

# under_memcheck [OPTION]...
# rdma-core and libnl keep lists that look possibly lost, and so would they on hardware.
under_memcheck() {
	need valgrind
	OPTIONS+=("$@")
	printf '{\n%s\nMemcheck:Leak\nmatch-leak-kinds: possible\nfun:*alloc\nobj:*/%s*\n}\n' \
		cm librdmacm verbs libibverbs nl libnl >theirs.supp
	ROUNDS=20 transfer valgrind -q --error-exitcode=9 --leak-check=full \
		--suppressions=theirs.supp cm-transfer
	expect_no_report
}

under_gdb() {
	need gdb
	transfer gdb -q -nx -batch -return-child-result -ex run --args cm-transfer
	expect_count 0 'received signal' <(cat ./*.out)
	expect_no_report
}

for compiler in gcc clang; do
	TIME_LIMIT=120 add_test_per_link "asan/$compiler" sanitized "$compiler" address,undefined
	TIME_LIMIT=120 add_test_per_link "tsan/$compiler" sanitized "$compiler" thread
done
TIME_LIMIT=120 add_test_per_link memcheck under_memcheck
TIME_LIMIT=120 add_test memcheck/capture with_io shm under_memcheck --pcap all.pcap
TIME_LIMIT=120 add_test_per_link gdb under_gdb
