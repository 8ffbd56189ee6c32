# shellcheck shell=bash
# What the tests that launch Open MPI share.
# shellcheck disable=SC2034 # the tests use these

# The options of docs/libfabric.md. They leave a job no other transport to fall back to.
MPIRUN_OVER_LIBFABRIC=(mpirun --oversubscribe --bind-to none --mca mpi_yield_when_idle 1
	--mca pml ^ucx --mca mtl ofi --mca btl 'self,ofi' --mca osc rdma)

# mpirun and its child both set the remote shell's process group, and mpirun prints a warning if
# the child has reached exec by then. With this prefix only the child does it. Children are not traced.
WITHOUT_SETPGID_RACE=(strace -o /dev/null -e trace=setpgid -e inject=setpgid:retval=0)
