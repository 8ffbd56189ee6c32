# shellcheck shell=bash
# tests/verbs/pinning_test.c beside whatever else hooks or replaces the memory calls.

PINNING=$STAGE/build/tests/verbs/pinning_test

# passes COMMAND...
passes() {
	[[ -x $PINNING ]] || skip "cmocka was not found by configure"
	local name=program${#PIDS[@]}
	run "$name" env CMOCKA_MESSAGE_OUTPUT=TAP softnic run -- "$@"
	expect_match '^ok [0-9]+ - ' "$name.out"
	expect_count 0 '^not ok' "$name.out"
}

# compile COMPILER [ARGUMENT]...
compile() {
	need "$1"
	"$1" -g -O1 -D_GNU_SOURCE "-I$SRCDIR" -o pinning "$SRCDIR"/tests/verbs/pinning_test.c \
		"$SRCDIR"/tests/harness/verbs/{buffer,cq,deadline,device,pattern,qp,work}.c \
		"$SRCDIR"/tests/harness/verbs/{explanations,fail_cmocka,fixture,memory,process}.c \
		"${@:2}" -libverbs -lcmocka
}

# compile_with LIBRARY LINKER_FLAG...
compile_with() {
	compile gcc "$SRCDIR"/tests/interop/hooks/{beside,"$1"}.c -Wl,--no-as-needed "${@:2}"
}

# passes_in_both_orders [SKIPPED_TESTS]...
passes_in_both_orders() {
	passes ./pinning "$@"
	passes env FIRST_HOOKS_ARE_OURS=1 ./pinning "$@"
}

# beside_ucx MODE [SKIPPED_TESTS]...
beside_ucx() {
	export UCX_MEM_MMAP_HOOK_MODE=$1
	compile_with ucx -lucs -lucm
	passes_in_both_orders "${@:2}"
}

beside_open_mpi() {
	compile_with open_mpi -lopen-pal
	passes_in_both_orders
}

# beside_libfabric MONITOR. Its verbs provider needs an address other than loopback.
beside_libfabric() {
	local letters
	make_peer
	if [[ $1 == userfaultfd ]]; then
		((EUID == 0)) || skip "libfabric's kind of userfaultfd needs root"
		# shellcheck disable=SC2034 # lib.sh reads it
		as_user=()
	fi
	export FI_MR_CACHE_MONITOR=$1 FI_PROVIDER=verbs
	compile_with libfabric -lfabric
	# libfabric keeps the device open, and a device repeats an explanation only ten times.
	for letters in a b-k l-o p-r s-z; do passes_in_both_orders "[!$letters]*"; done
}

# beside_allocator LIBRARY VARIABLE=VALUE: the variable makes it give freed pages back at once.
beside_allocator() {
	[[ $(ldconfig -p) == *"$1"* ]] || skip "$1 is not installed"
	# shellcheck disable=SC2016 # the inner shell expands them
	passes env "$2" sh -c 'LD_PRELOAD=$0:$LD_PRELOAD exec "$@"' "$1" "$PINNING" 'glibc_*'
	# shellcheck disable=SC2016
	passes env "$2" sh -c 'LD_PRELOAD=$LD_PRELOAD:$0 exec "$@"' "$1" "$PINNING" 'glibc_*'
}

# sanitized COMPILER SANITIZER
sanitized() {
	compile "$1" "-fsanitize=$2"
	passes ./pinning 'glibc_*'
}

# valgrind cannot map shared pages twice, which is the only way past their protection. memcheck
# has its own allocator, and itself reports an access to a block that was freed.
under_valgrind() {
	need valgrind
	passes valgrind -q --tool=none "$PINNING" 'protecting_shared_*'
	passes valgrind -q --error-exitcode=9 "$PINNING" 'protecting_shared_*' 'free_*' 'glibc_*'
}

# As under systemd's MemoryDenyWriteExecute, libc's code cannot be made writable.
without_writable_code() {
	local deny='import ctypes, os, sys
PR_SET_MDWE = 65
if ctypes.CDLL(None).prctl(PR_SET_MDWE, *map(ctypes.c_long, (1, 0, 0, 0))): sys.exit(1)
os.execvp(sys.argv[1], sys.argv[1:])'
	need python3
	python3 -c "$deny" true || skip "Linux before 6.3 has no PR_SET_MDWE"
	passes python3 -c "$deny" "$PINNING"
}

add() { TIME_LIMIT=180 add_test "$@"; }

add ucx/code beside_ucx bistro
add ucx/relocations beside_ucx reloc 'glibc_*' # it then brings its own allocator
add open-mpi beside_open_mpi
add libfabric/memhooks beside_libfabric memhooks
add libfabric/userfaultfd beside_libfabric userfaultfd
add jemalloc beside_allocator libjemalloc.so.2 MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0
add tcmalloc beside_allocator libtcmalloc_minimal.so.4 TCMALLOC_AGGRESSIVE_DECOMMIT=t
for compiler in gcc clang; do
	add "asan/$compiler" sanitized "$compiler" address
	add "tsan/$compiler" sanitized "$compiler" thread
done
add valgrind under_valgrind
add no-writable-code without_writable_code
