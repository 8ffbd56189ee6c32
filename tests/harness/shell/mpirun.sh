# shellcheck shell=bash
# What the tests that launch Open MPI share.
# shellcheck disable=SC2034 # the tests use these

# The options of docs/libfabric.md. They leave a job no other transport to fall back to.
MPIRUN_OVER_LIBFABRIC=(mpirun --oversubscribe --bind-to none --mca mpi_yield_when_idle 1
	--mca pml ^ucx --mca mtl ofi --mca btl 'self,ofi' --mca osc rdma)

# mpirun and its child both set the remote shell's process group, and mpirun prints a warning if
# the child has reached exec by then. With this prefix only the child does it. Children are not traced.
WITHOUT_SETPGID_RACE=(strace -o /dev/null -e trace=setpgid -e inject=setpgid:retval=0)

# start_remote_shell: make ./remote-shell, a stand-in for ssh. The peer runs one command, under its
# own name and with a bare environment.
start_remote_shell() {
	mkfifo -m 666 remote-command
	printf '#!/bin/sh\nshift\necho "$*" >%q\nexec sleep 1m\n' "$PWD/remote-command" >remote-shell
	chmod a+rx remote-shell
	enter_peer+=(unshare --uts sh -c 'hostname peer && exec "$@"' -)
	on_peer start remote env -i "PATH=$PATH" "HOME=$HOME" "TMPDIR=$TMPDIR" sh remote-command
}
