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
