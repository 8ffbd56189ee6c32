# shellcheck shell=bash
# Flush and atomic write through libibverbs. They need rdma-core 45, and Soft-RoCE has them from
# Linux 6.2, so Debian 12's own library and kernel do not serve.

# shellcheck source=tests/harness/shell/conda.sh
source "$SRCDIR/tests/harness/shell/conda.sh"

guest_kernel() {
	local newer=linux-image-6.12-amd64
	[[ $(apt-cache search --names-only "^$newer\$") ]] && echo $newer || echo linux-image-amd64
}

prepare() {
	! command -v micromamba >/dev/null || fetch rdma-core-newest rdma-core
	! command -v qemu-system-x86_64 >/dev/null || rxe-guest --kernel "$(guest_kernel)" --fetch
}

# The programs run as a user who may be unable to read the cache.
copy_libibverbs() {
	need_fetched rdma-core-newest
	mkdir release
	cp -P "$CONDA_CACHE"/rdma-core-newest/lib/lib{ibverbs,nl-}*.so* release
	chmod -R a+rX release
}

# expect_decoded FILE: each side has had 50 records committed, and then a flush refused.
expect_decoded() {
	local pattern
	softnic decode --packets "$1" >story || (($? == 1))
	for pattern in 'FLUSH at .*, makes 3,000 bytes visible, answered' \
		'FLUSH at .*, makes the whole MR visible, answered' 'ATOMIC_WRITE at .*, answered' \
		'FLUSH at .*, makes 8 bytes persistent, refused'; do
		expect_match "$pattern" story
	done
}

between_processes() {
	copy_libibverbs
	OPTIONS+=(--pcap out.pcap --summary --check --fault 'drop,opcode=flush,nth=3;drop,opcode=atomic-write,nth=5')
	pair env "LD_LIBRARY_PATH=$PWD/release" commit-log -g 0
	expect_match 'without IBV_ACCESS_FLUSH_PERSISTENT' client.err
	expect_match 'summary: flush: 100 operations, 0 bytes' client.err
	expect_match 'summary: atomic write: 100 operations, 800 bytes' client.err
	may_explain client server
	expect_decoded out.pcap
}
add_test between-processes between_processes

against_rxe() {
	local host
	need_namespaces
	need qemu-system-x86_64 busybox cpio xz
	[[ -w /dev/net/tun ]] || skip "/dev/net/tun is not writable"
	copy_libibverbs
	# To an ordinary user, rxe-guest gives a user namespace in which that user is root.
	((EUID == 0)) || as_user=(unshare --map-user=65534 --map-group=65534)
	host=("${as_user[@]}" softnic run "${OPTIONS[@]}" --netdev br0 --pcap out.pcap --
		env "LD_LIBRARY_PATH=$PWD/release" commit-log -g 1)
	rxe-guest --timeout 540 --kernel "$(guest_kernel)" --host "${host[*]@Q} >softnic.out 2>softnic.log" -- \
		env "LD_LIBRARY_PATH=$CONDA_CACHE/rdma-core-newest/lib" "$(command -v commit-log)" -g 1 198.51.100.1 >rxe.out
	expect_count 2 '^passed as the (requester|responder)' softnic.out
	expect_count 2 '^passed as the (requester|responder)' rxe.out
	expect_decoded out.pcap
}
TIME_LIMIT=600 add_test against-rxe against_rxe
