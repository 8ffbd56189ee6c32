# shellcheck shell=bash
# The command blocks of docs/middleware.md and docs/libfabric.md, with mpi-check as their ./program.
# Middleware falls back to TCP without a word, so each softnic run has --require-rdma.

# shellcheck source=tests/harness/shell/conda.sh
source "$SRCDIR/tests/harness/shell/conda.sh"
# shellcheck source=tests/harness/shell/lab.sh
source "$SRCDIR/tests/harness/shell/lab.sh"
# shellcheck source=tests/harness/shell/manual.sh
source "$SRCDIR/tests/harness/shell/manual.sh"
# shellcheck source=tests/harness/shell/mpirun.sh
source "$SRCDIR/tests/harness/shell/mpirun.sh"

prepare() {
	fetch_mpis
}

FI_PINGPONG_PORT=47592
UCX_PERFTEST_PORT=13337

# make_program: make ./program for the system's Open MPI, and an interface, which libfabric needs.
make_program() {
	need mpirun mpi-check
	ln -s "$(command -v mpi-check)" program
	make_peer
}

# expect_ranks NAME COUNT: in the output of NAME, a job of COUNT ranks has passed all four checks.
expect_ranks() {
	expect_count 4 ": ok on $2 ranks\$" "$1.out"
}

# on_a_device NAME: run NAME.sh where the provider is installed in /usr/local. The softnic0 of an
# outer softnic run stands in for a real device.
on_a_device() {
	mount -t tmpfs none /usr/local/lib
	cp -R "$STAGE/build/lib/softnic" /usr/local/lib
	run "$1" softnic run -- run-block "$1.sh"
}

## middleware.md

one_host_and_a_lab() {
	need_lab
	make_program
	SOFTNIC_REQUIRE_RDMA=9M run_block
	expect_ranks block 4
	expect_ranks block 3
}
add_block_test middleware/first docs/middleware.md 'softnic lab' one_host_and_a_lab

# This host is a, and the peer is b. They share their cores, which Open MPI cannot see.
real_hosts() {
	need jq
	make_program
	printf '%s\n' '127.0.0.1 localhost' '198.51.100.1 a' '198.51.100.2 b' >hosts
	mount --bind hosts /etc/hosts
	on_both_hosts ip route add default dev veth0
	start_remote_shell
	export {OMPI_MCA_plm_rsh,PRTE_MCA_plm_ssh}_agent="$PWD/remote-shell"
	export OMPI_MCA_hwloc_base_binding_policy=none PRTE_MCA_hwloc_default_binding_policy=none
	# shellcheck disable=SC2034 # start reads it
	enter=(unshare --uts sh -c 'hostname a && exec "$@"' -)
	run_block
	expect_ranks block 4
	(($(ip -json -stats link show veth0 | jq '.[0].stats64.tx.bytes') >= 3 << 20)) ||
		fail "the data did not cross to the peer"
}
add_block_test middleware/real-hosts docs/middleware.md a:2,b:2 real_hosts

# ucx_perftest gets a terminal as its input, which the page asks for on Debian 13.
without_mpi() {
	need fi_pingpong ucx_perftest
	make_peer
	sleep_until_listening $FI_PINGPONG_PORT
	sleep_until_listening $UCX_PERFTEST_PORT
	stand_in stand-ins/ucx_perftest "exec $(command -v ucx_perftest) \"\$@\" </dev/ptmx"
	SOFTNIC_REQUIRE_RDMA=64K run_block
	expect_count 2 '^1m +10 +=10 ' block.out
	expect_match '^Final: +10000 ' block.out
}
add_block_test middleware/without-mpi docs/middleware.md ucx_perftest without_mpi

## libfabric.md

block_cannot_run docs/libfabric.md check-hardware "its first command needs hardware, and .ci/run runs the suites of the others"

our_provider() {
	need_part libfabric
	need fi_pingpong fi_info
	make_program
	take_command fi_info info.sh
	sleep_until_listening $FI_PINGPONG_PORT
	SOFTNIC_REQUIRE_RDMA=9M run_block
	expect_count 2 '^1m +10 +=10 ' block.out
	expect_ranks block 8
	on_a_device info
	expect_match '^provider: softnic$' info.out
}
add_block_test libfabric/first docs/libfabric.md 'fi_pingpong -p softnic' our_provider

# mpi_on_a_device OTHER-MPI: run the block without the command for that MPI. The commands give no
# number of ranks, so a default host file sets it.
mpi_on_a_device() {
	need_part libfabric
	take_command "# $1" other.sh
	echo 'localhost slots=2' >open-mpi-hosts
	echo localhost:2 >mpich-hosts
	export {OMPI_MCA_orte,PRTE_MCA_prte}_default_hostfile="$PWD/open-mpi-hosts" HYDRA_HOST_FILE=$PWD/mpich-hosts
	SOFTNIC_REQUIRE_RDMA=2M on_a_device block
	expect_ranks block 2
}

open_mpi_on_a_device() {
	make_program
	mpi_on_a_device MPICH
}
add_block_test libfabric/open-mpi docs/libfabric.md MPIR_CVAR open_mpi_on_a_device

mpich_on_a_device() {
	ln -s mpi-check program
	make_peer
	mpi_on_a_device 'Open MPI'
}
add_block_test libfabric/mpich docs/libfabric.md MPIR_CVAR with_conda_mpi mpich mpich_on_a_device
