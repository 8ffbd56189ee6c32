# shellcheck shell=bash
# One build of softnic under several releases of rdma-core: the system's, and conda-forge's.
# The libfabric provider also runs under conda-forge's newest libfabric.

# shellcheck source=tests/harness/shell/conda.sh
source "$SRCDIR/tests/harness/shell/conda.sh"

OLDEST_RELEASE=53

prepare() {
	command -v micromamba >/dev/null || return 0
	fetch "rdma-core-$OLDEST_RELEASE" "rdma-core=$OLDEST_RELEASE"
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
for program in failures internals limits messages rma; do
	add_test "libfabric/$program" newest_libfabric "$program"
done
