# shellcheck shell=bash
# An MPI job on our libfabric provider, with far more unmatched sends than a queue holds.

# shellcheck source=tests/harness/shell/provider.sh
source "$SRCDIR/tests/harness/shell/provider.sh"

unmatched_sends() {
	need_part libfabric
	need mpirun mpi-unmatched
	run job "${MPIRUN[@]}" -n 2 softnic run --memlock 8M -- mpi-unmatched 100000 "$@"
	expect_equal "the job's output" "$(cat job.out job.err)" '100000 messages: ok'
}
add_test open-mpi/standard unmatched_sends
add_test open-mpi/synchronous unmatched_sends --synchronous
