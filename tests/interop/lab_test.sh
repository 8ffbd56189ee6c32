# shellcheck shell=bash
# The manual's commands for MPICH, Open MPI and Intel MPI on three hosts of a lab, with only --middleware.

# shellcheck source=tests/harness/shell/conda.sh
source "$SRCDIR/tests/harness/shell/conda.sh"
# shellcheck source=tests/harness/shell/lab.sh
source "$SRCDIR/tests/harness/shell/lab.sh"
# shellcheck source=tests/harness/shell/manual.sh
source "$SRCDIR/tests/harness/shell/manual.sh"

prepare() {
	fetch_mpis
}

MPI_BLOCK=(docs/lab.md 'mpiexec -hosts')
block_is_run "${MPI_BLOCK[@]}"

# on_three_hosts MIDDLEWARE MPI: run the manual's command for that MPI, with ./mpi-check as its program.
on_three_hosts() {
	print_from_manual "${MPI_BLOCK[@]}" >block.sh
	take_command "# $2\$" launch.sh
	ln -s mpi-check program
	in_lab 3 2 "--middleware=$1" --require-rdma=9M mpi_across_rails run-block launch.sh
}

mpich() {
	with_conda_mpi mpich on_three_hosts "$1" MPICH
}

open_mpi() {
	export "${OPEN_MPI_LAUNCH_TREE[@]}"
	with_conda_mpi openmpi on_three_hosts "$1" 'Open MPI'
}

intel_mpi() {
	with_conda_mpi intel-mpi on_three_hosts "$1" 'Intel MPI'
}

for middleware in ucx verbs softnic; do
	add_test "mpich/$middleware" mpich "$middleware"
	add_test "open-mpi/$middleware" open_mpi "$middleware"
done
add_test intel-mpi/verbs intel_mpi verbs
add_test mpich/batch-job in_batch_jobs mpich softnic
add_test open-mpi/batch-job in_batch_jobs open_mpi softnic
add_test intel-mpi/batch-job in_batch_jobs intel_mpi softnic

# The block's first command starts a shell, into which the reader types the command for their MPI.
typed_into_the_labs_shell() {
	need_lab
	need mpirun mpi-check
	take_command '# Open MPI$' typed
	take_command '^softnic lab' lab.sh
	ln -s "$(command -v mpi-check)" program
	SOFTNIC_REQUIRE_RDMA=9M run lab sh -c 'run-block lab.sh <typed'
	expect_count 4 ': ok on 3 ranks$' lab.out
}
add_block_test system/typed "${MPI_BLOCK[@]}" typed_into_the_labs_shell
