# shellcheck shell=bash
# The system's Open MPI, and conda-forge's Open MPI, MPICH and Intel MPI, on one host.

# shellcheck source=tests/harness/shell/conda.sh
source "$SRCDIR/tests/harness/shell/conda.sh"

prepare() {
	fetch_mpis
}

# check_job [OPTION]... -- PROGRAM: four ranks of PROGRAM pass, and nothing else is printed.
check_job() {
	make_peer # libfabric needs an interface besides loopback.
	run job softnic run "${@:1:$#-1}" mpirun -n 4 "${@: -1}" --all-windows </dev/null
	expect_equal "the job's output" "$(cat job.out job.err)" \
		"$(printf '%s: ok on 4 ranks\n' point-to-point collectives one-sided atomics locks shared-window)"
}

# over MIDDLEWARE [PROGRAM]. Without the one-sided calls, the job moves less than 12 MiB.
over() {
	need mpirun "${2:-./mpi-check}"
	check_job --middleware "$1" --require-rdma 16M -- "${2:-./mpi-check}"
}

for middleware in ucx verbs softnic; do
	add_test "system/$middleware" over "$middleware" mpi-check
	add_test "open-mpi/$middleware" with_conda_mpi openmpi over "$middleware"
	add_test "mpich/$middleware" with_conda_mpi mpich over "$middleware"
	add_test "intel-mpi/$middleware" with_conda_mpi intel-mpi over "$middleware"
done

# UCX reuses the buffer of a connection request as soon as the peer's own request arrives. With more
# ranks than cores the datagram may still be waiting then, and UCX aborts if it has the new bytes.
ucx_with_many_ranks() {
	need mpirun mpi-check
	make_peer
	run job softnic run --middleware ucx --require-rdma 30M -- \
		mpirun -n 32 mpi-check --all-to-all </dev/null
	expect_equal "the job's output" "$(cat job.out job.err)" 'all-to-all: ok on 32 ranks'
}
TIME_LIMIT=200 add_test system/ucx-with-32-ranks ucx_with_many_ranks

# with_flags PROGRAM FLAG...: Open MPI aborts if a variable contradicts one of these flags.
with_flags() {
	need mpirun "$1"
	make_peer
	run job softnic run --middleware ucx -- mpirun -n 2 --host localhost:2 "${@:2}" "$1" </dev/null
	expect_match '^point-to-point: ok on 2 ranks' job.out
}
add_test system/own-flags with_flags mpi-check --nooversubscribe --mca pml ob1
add_test open-mpi/own-flags with_conda_mpi openmpi with_flags ./mpi-check --nooversubscribe --mca pml ob1

intel_mpi_over_tcp() {
	export FI_PROVIDER=tcp I_MPI_FABRICS=ofi I_MPI_THREAD_YIELD=2
	check_job -- ./mpi-check
}
add_test intel-mpi/keeps-its-providers with_conda_mpi intel-mpi intel_mpi_over_tcp

# Intel's activation script sets this path, whose second folder may be missing.
activated_intel_mpi() {
	export FI_PROVIDER_PATH=$PWD/mpi/lib:/missing/libfabric
	over softnic
}
add_test intel-mpi/activated with_conda_mpi intel-mpi activated_intel_mpi

# The script may also run within the command.
intel_mpi_activated_later() {
	check_job --middleware softnic --require-rdma 16M -- env "FI_PROVIDER_PATH=$PWD/mpi/lib" ./mpi-check
}
add_test intel-mpi/activated-later with_conda_mpi intel-mpi intel_mpi_activated_later
