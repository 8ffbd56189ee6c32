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
done
add_test intel-mpi/verbs with_conda_mpi intel-mpi over verbs
add_test intel-mpi/softnic with_conda_mpi intel-mpi over softnic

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
