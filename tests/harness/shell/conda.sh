# shellcheck shell=bash
# Programs from conda-forge. A test file fetches them in its prepare().

CONDA_CACHE=${XDG_CACHE_HOME:-${HOME-}/.cache}/softnic-tests

# fetch NAME PACKAGE: install PACKAGE in $CONDA_CACHE/NAME. The newest release changes, so a copy
# serves for a week.
fetch() {
	local prefix=$CONDA_CACHE/$1
	[[ -z $(find "$prefix/complete" -mtime -7 2>/dev/null) ]] || return 0
	rm -rf "$prefix"
	micromamba create -y -q -p "$prefix" -c conda-forge "$2" && touch "$prefix/complete"
}

# need_fetched NAME: skip the test without micromamba, and fail it if the download has failed.
need_fetched() {
	[[ -e $CONDA_CACHE/$1/complete ]] || need micromamba
	[[ -e $CONDA_CACHE/$1/complete ]] || fail "conda-forge's $1 could not be fetched"
}

# fetch_mpis: fetch what with_conda_mpi needs, if micromamba is installed.
fetch_mpis() {
	command -v micromamba >/dev/null || return 0
	fetch mpich-newest mpich
	fetch openmpi-newest openmpi
	fetch intel-mpi-newest impi_rt
}

# with_conda_mpi mpich|openmpi|intel-mpi COMMAND...: COMMAND has that MPI on its PATH, and
# ./mpi-check built for it. Intel MPI comes without headers, and has MPICH's ABI.
with_conda_mpi() {
	local headers=${1/intel-mpi/mpich}
	need_namespaces
	need cc
	need_fetched "$1-newest"
	need_fetched "$headers-newest"
	# The programs run as a user who may be unable to reach the cache.
	mkdir mpi
	mount --bind "$CONDA_CACHE/$1-newest" mpi
	export PATH=$PWD/mpi/bin:$PATH {OPAL,PRTE,PMIX}_PREFIX="$PWD/mpi"
	cc -o mpi-check "$SRCDIR/tests/harness/programs/mpi_check.c" \
		-I "$CONDA_CACHE/$headers-newest/include" -L mpi/lib -lmpi "-Wl,-rpath,$PWD/mpi/lib"
	"${@:2}"
}
