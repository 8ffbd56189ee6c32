# shellcheck shell=bash
# conda-forge's MPICH and Open MPI on three hosts of a lab, each over UCX and over our provider.

# shellcheck source=tests/harness/shell/conda.sh
source "$SRCDIR/tests/harness/shell/conda.sh"
# shellcheck source=tests/harness/shell/lab.sh
source "$SRCDIR/tests/harness/shell/lab.sh"

prepare() {
	command -v micromamba >/dev/null || return 0
	fetch mpich-newest mpich
	fetch openmpi-newest openmpi
}

# with_mpi mpich|openmpi LAUNCHER...: build mpi-check for that MPI, and have LAUNCHER run it.
with_mpi() {
	need_lab
	need cc
	need_fetched "$1-newest"
	# The programs run as a user who may be unable to reach the cache.
	mkdir mpi
	mount --bind "$CONDA_CACHE/$1-newest" mpi
	export PATH=$PWD/mpi/bin:$PATH {OPAL,PRTE,PMIX}_PREFIX="$PWD/mpi"
	cc -o mpi-check "$SRCDIR/tests/harness/programs/mpi_check.c" -I mpi/include -L mpi/lib -lmpi \
		"-Wl,-rpath,$PWD/mpi/lib"
	in_lab 3 2 mpi_across_rails "${@:2}" ./mpi-check
}

MPICH_ON_THREE_HOSTS=(mpiexec -hosts 'h1,h2,h3' -n 3)

# In MPI_Finalize, each rank flushes its endpoints with an empty WRITE, and then destroys its QPs
# without waiting for the other ranks: MPIDI_UCX_mpi_finalize_hook() has a barrier only before the
# flush. So on hardware too, the WRITE of a late rank can fail, which MPICH ignores.
mpich_over_ucx() {
	export ALLOWED_LINE='^softnic: .*(RDMA WRITE of 0 bytes) fails with IBV_WC_RETRY_EXC_ERR'
	with_mpi mpich env MPIR_CVAR_CH4_NETMOD=ucx "${MPICH_ON_THREE_HOSTS[@]}"
}
add_test mpich/ucx mpich_over_ucx
add_test mpich/provider with_mpi mpich env MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=softnic \
	"${MPICH_ON_THREE_HOSTS[@]}"
add_test open-mpi/ucx with_mpi openmpi "${OPEN_MPI_ON_THREE_HOSTS[@]}" "${OPEN_MPI_OVER_UCX[@]}"
add_test open-mpi/provider with_mpi openmpi "${OPEN_MPI_ON_THREE_HOSTS[@]}" "${OPEN_MPI_OVER_PROVIDER[@]}"
add_test mpich/batch-job in_batch_jobs with_mpi mpich env MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=softnic \
	"${MPICH_ON_THREE_HOSTS[@]}"
add_test open-mpi/batch-job in_batch_jobs with_mpi openmpi "${OPEN_MPI_ON_THREE_HOSTS[@]}" \
	"${OPEN_MPI_OVER_PROVIDER[@]}"
