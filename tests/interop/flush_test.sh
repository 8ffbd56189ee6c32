# shellcheck shell=bash
# Flush and atomic write through libibverbs, which has both from rdma-core 45.

# shellcheck source=tests/harness/shell/conda.sh
source "$SRCDIR/tests/harness/shell/conda.sh"

prepare() {
	! command -v micromamba >/dev/null || fetch rdma-core-newest rdma-core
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
	softnic decode "$1" >story || (($? == 1))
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
