# shellcheck shell=bash
# What the tests that launch Open MPI on other hosts share.

# mpirun and its child both set the remote shell's process group, and mpirun prints a warning if
# the child has reached exec by then. With this prefix only the child does it. Children are not traced.
# shellcheck disable=SC2034 # the tests use it
WITHOUT_SETPGID_RACE=(strace -o /dev/null -e trace=setpgid -e inject=setpgid:retval=0)
