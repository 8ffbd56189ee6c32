# shellcheck shell=bash
# conda-forge's MPICH, Open MPI and Intel MPI on three hosts of a lab, with only --middleware.

# shellcheck source=tests/harness/shell/conda.sh
source "$SRCDIR/tests/harness/shell/conda.sh"
# shellcheck source=tests/harness/shell/lab.sh
source "$SRCDIR/tests/harness/shell/lab.sh"

prepare() {
	fetch_mpis
}

# on_three_hosts MIDDLEWARE LAUNCHER...: have LAUNCHER run ./mpi-check.
on_three_hosts() {
	in_lab 3 2 "--middleware=$1" --require-rdma=9M mpi_across_rails "${@:2}" ./mpi-check
}

mpich() {
	with_conda_mpi mpich on_three_hosts "$1" mpiexec -hosts h1,h2,h3 -n 3
}

open_mpi() {
	with_conda_mpi openmpi on_three_hosts "$1" "${OPEN_MPI_ON_THREE_HOSTS[@]}"
}

intel_mpi() {
	with_conda_mpi intel-mpi on_three_hosts "$1" mpirun -hosts h1,h2,h3 -ppn 1 -n 3
}

for middleware in ucx verbs softnic; do
	add_test "mpich/$middleware" mpich "$middleware"
	add_test "open-mpi/$middleware" open_mpi "$middleware"
done
add_test intel-mpi/verbs intel_mpi verbs
add_test mpich/batch-job in_batch_jobs mpich softnic
add_test open-mpi/batch-job in_batch_jobs open_mpi softnic
add_test intel-mpi/batch-job in_batch_jobs intel_mpi softnic
