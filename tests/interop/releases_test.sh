# shellcheck shell=bash
# One build of softnic under several releases of rdma-core: the system's, and conda-forge's.
# The libfabric provider also runs under conda-forge's newest libfabric.

# shellcheck source=tests/harness/shell/conda.sh
source "$SRCDIR/tests/harness/shell/conda.sh"

OLDEST_RELEASE=53
FIRST_WITH_REG_MR_EX=59

prepare() {
	command -v micromamba >/dev/null || return 0
	fetch "rdma-core-$OLDEST_RELEASE" "rdma-core=$OLDEST_RELEASE"
	fetch "rdma-core-$FIRST_WITH_REG_MR_EX" "rdma-core=$FIRST_WITH_REG_MR_EX"
	fetch rdma-core-newest rdma-core
	fetch libfabric-newest libfabric
}

# with_release system|NAME COMMAND...
with_release() {
	local prefix=$CONDA_CACHE/rdma-core-$1
	if [[ $1 != system ]]; then
		need_fetched "rdma-core-$1"
		# The programs run as a user who may be unable to read the cache.
		mkdir -p release/{bin,lib}
		cp "$prefix"/bin/{ibv_rc_pingpong,rping} release/bin
		cp -P "$prefix"/lib/lib{ibverbs,rdmacm,nl-}*.so* release/lib
		chmod -R a+rX release
		PATH=$PWD/release/bin:$PATH
		expect_release "$1"
	fi
	need ibv_rc_pingpong rping
	"${@:2}"
}

# The copies must load the library beside them, and not the system's.
expect_release() {
	local library release
	library=$(realpath "$(ldd release/bin/rping | awk '/libibverbs/ { print $3 }')")
	[[ $library == "$PWD"/release/lib/* ]] || fail "rping loads $library"
	release=$(cut -d . -f 5 <<<"${library##*/}")
	if [[ $1 == newest ]]; then
		((release > OLDEST_RELEASE)) || fail "the newest release is only $release"
	else
		expect_equal "the release" "$release" "$1"
	fi
}

# make_container NUMBER: on br0, with its own temporary folders. Sets $entrance to the way in.
make_container() {
	# shellcheck disable=SC2016 # for the inner shell
	unshare --net --mount --ipc bash -ec '
		exec {stage}<"$STAGE"
		for folder in /tmp /var/tmp /dev/shm /run; do mount -t tmpfs none $folder; done
		mkdir -p "$STAGE"
		mount --no-canonicalize --bind "/proc/$$/fd/$stage" "$STAGE"
		touch "ready$0"
		exec sleep infinity' "$1" &
	wait_until test -e "ready$1"
	entrance=(nsenter --target $! --net --mount --ipc --wd env TMPDIR=/tmp HOME=/tmp)
	ip link add "port$1" up master br0 type veth peer name veth0 netns $!
	host_setup "$1" | "${entrance[@]}" ip -batch -
	wait_until has_carrier "${entrance[@]}"
}

in_containers() {
	local entrance
	need_namespaces
	ip link add br0 up type bridge
	make_container 1
	enter=("${entrance[@]}")
	make_container 2
	enter_peer=("${entrance[@]}")
	"${enter[@]}" touch /tmp/mark
	"${enter_peer[@]}" test ! -e /tmp/mark
	SERVER_ADDRESS=198.51.100.1
	OPTIONS+=(--netdev auto)
	"$@"
}

ping_pong() {
	pair ibv_rc_pingpong -d softnic0 -g 0 -n 50 -c "$@"
	expect_match '^50 iters in' client.out
	expect_count 0 'invalid data' server.out
}

rping_pair() {
	start server softnic run "${OPTIONS[@]}" -- \
		stdbuf -oL rping -s -d -V -C 20 -a "$SERVER_ADDRESS"
	wait_until grep -q '^rdma_listen' server.out
	start_client rping -c -v -V -C 20 -a
	finish_pair
	expect_count 20 '^ping data: rdma-ping-' client.out
}

# Which calls a rule counts depends on how each release calls itself.
failed_calls() {
	local program=$STAGE/build/tests/verbs/failed_calls_test
	need "$program"
	run suite env "LD_LIBRARY_PATH=$PWD/release/lib" softnic run -- "$program"
	expect_match 'PASSED .* [1-9][0-9]* test' suite.err
	may_explain suite
}
add_test "$OLDEST_RELEASE/failed-calls" with_release "$OLDEST_RELEASE" failed_calls
add_test newest/failed-calls with_release newest failed_calls

for release in system "$OLDEST_RELEASE" newest; do
	add_test "$release/pingpong/loopback" with_release "$release" ping_pong
	add_test "$release/pingpong/containers" with_release "$release" in_containers ping_pong
	add_test "$release/pingpong/extended" with_release "$release" ping_pong -N -t -o -P
	add_test "$release/rping/loopback" with_release "$release" rping_pair
	add_test "$release/rping/containers" with_release "$release" in_containers rping_pair
done

# reg_mr_ex NAME: the program is built with that release's headers. From release 64 on, libibverbs
# has a fallback for this verb, which would give no explanations.
reg_mr_ex() {
	need cc
	cc -o program -D_GNU_SOURCE -DHAS_REG_MR_EX -I "$SRCDIR" -I "$CONDA_CACHE/rdma-core-$1/include" \
		"$SRCDIR"/tests/{interop/reg_mr_ex,harness/verbs/{cq,deadline,device,qp},harness/client_server/report}.c \
		-L release/lib -libverbs "-Wl,-rpath,$PWD/release/lib"
	run program softnic run -- ./program
	expect_match 'ibv_reg_mr_ex: comp_mask is 0; it needs either' program.err
	may_explain program
}
for release in "$FIRST_WITH_REG_MR_EX" newest; do
	add_test "$release/reg-mr-ex" with_release "$release" reg_mr_ex "$release"
done

# with_new_abi COMMAND...: the release's libibverbs gets the private ABI 99, which nobody knows.
with_new_abi() {
	local library
	need python3 cc strace
	library=$(ldd "$(command -v rping)" | awk '$1 == "libibverbs.so.1" { print $3 }')
	mkdir -p release/lib
	"$SRCDIR/tests/interop/renumber-abi" "$library" renumbered 99
	rm -f release/lib/libibverbs.so*
	mv renumbered release/lib/libibverbs.so.1
	chmod -R a+rX release
	export LD_LIBRARY_PATH=$PWD/release/lib
	"$@"
}

# expect_self_tests COUNT [VARIABLE=VALUE]...: a program lists the device, after that many tests.
expect_self_tests() {
	run traced env "${@:2}" strace -f -e trace=execve softnic run -- ibv_devices
	expect_match softnic0 traced.out
	expect_count "$1" 'execve\("[^"]*/softnic-self-test"' traced.err
}

for release in system "$OLDEST_RELEASE" newest; do
	add_test "$release/new-abi/pingpong" with_release "$release" with_new_abi ping_pong -N
	add_test "$release/new-abi/rping" with_release "$release" with_new_abi rping_pair
done

known_abi() {
	need strace ibv_devices
	expect_self_tests 0
}
add_test known-abi/no-self-test known_abi
add_test new-abi/one-self-test with_new_abi expect_self_tests 1
add_test new-abi/declared-as-tested with_new_abi expect_self_tests 0 SOFTNIC_TESTED_ABI=99
add_test new-abi/another-declared with_new_abi expect_self_tests 1 SOFTNIC_TESTED_ABI=98

# undisturbed MODE [WRAPPER]...
undisturbed() {
	cc -o program "$SRCDIR/tests/interop/new_abi_program.c" -libverbs
	run program "${@:2}" softnic run -- ./program "$1"
}
for mode in plain ignores-children subreaper no-stdio; do
	add_test "new-abi/undisturbed/$mode" with_new_abi undisturbed "$mode"
done
add_test new-abi/undisturbed/container-filter with_new_abi undisturbed plain no-io-uring
add_test new-abi/relative-path with_new_abi undisturbed changes-folder env LD_LIBRARY_PATH=release/lib

many_ranks() {
	run ranks softnic run -- sh -c 'seq 64 | xargs -P 64 -I {} ibv_devices'
	expect_count 64 softnic0 ranks.out
}
add_test new-abi/many-ranks with_new_abi many_ranks

# The self-test needs the run's interface, and must ignore its other options.
without_loopback() {
	make_peer
	ip link set lo down
	run program softnic run --netdev veth0 --profile efa -- ibv_devices
	expect_match softnic0 program.out
}
add_test new-abi/without-loopback with_new_abi without_loopback

in_lab() {
	need_namespaces
	run lab softnic lab --hosts 2 --devices 2 -- ibv_devices
	expect_count 2 'softnic[01]' lab.out
}
add_test new-abi/lab with_new_abi in_lab

own_sandbox() {
	local sandbox=LD_PRELOAD=$STAGE/build/tests/harness/tools/.libs/no-processes.so
	sandbox+=:$STAGE/build/lib/softnic/libsoftnic-preload.so
	run refused softnic run -- env "$sandbox" ibv_devices
	expect_explanation refused 'seccomp filter may forbid the self-test.* set SOFTNIC_TESTED_ABI=99$'
	run cured softnic run -- env "$sandbox" SOFTNIC_TESTED_ABI=99 ibv_devices
	expect_match softnic0 cured.out
}
add_test new-abi/own-sandbox with_new_abi own_sandbox

# changed_layout CHANGE CAUSE: the program lives, and has no device. See changed_verbs.c.
changed_layout() {
	cc -shared -fPIC -D_GNU_SOURCE "-DCHANGE=$1" -o libibverbs-changed.so \
		"$SRCDIR/tests/interop/changed_verbs.c" -Wl,--no-as-needed release/lib/libibverbs.so.1
	run program env "LD_PRELOAD=$PWD/libibverbs-changed.so" softnic run -- ibv_devices
	expect_count 0 softnic0 program.out
	expect_explanation program "ABI 99\\) fails the self-test \\($2\\), so softnic0 is left out; .*softnic$"
}
add_test new-abi/changed/device-ops with_new_abi changed_layout DEVICE_OPS 'ibv_get_device_list .*'
add_test new-abi/changed/ops-table with_new_abi changed_layout OPS_TABLE 'the layout probe .*'
add_test new-abi/changed/signature with_new_abi changed_layout SIGNATURE 'ibv_resize_cq has changed'
add_test new-abi/changed/larger-mr with_new_abi changed_layout LARGER_MR 'ibv_dereg_mr crashes'

# newest_libfabric PROGRAM: the provider and its tests keep their build against the system's headers.
newest_libfabric() {
	local program=$STAGE/build/tests/fabric/$1_test newest=(env "LD_LIBRARY_PATH=$PWD/release")
	need fi_info "$program"
	need_fetched libfabric-newest
	mkdir release
	cp -P "$CONDA_CACHE"/libfabric-newest/lib/lib{fabric,ibverbs,rdmacm,efa,nl-}*.so* release
	chmod -R a+rX release
	run version "${newest[@]}" fi_info --version
	expect_match '^libfabric: 2\.([6-9]|[1-9][0-9])\.' version.out
	run suite "${newest[@]}" softnic run -- "$program" '!slow*'
	expect_match 'PASSED .* [1-9][0-9]* test' suite.err
	may_explain suite
}
for program in failures internals limits memory messages rma; do
	add_test "libfabric/$program" newest_libfabric "$program"
done
