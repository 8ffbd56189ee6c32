# shellcheck shell=bash
# What the tests of softnic lab share.

# need_lab: skip the test unless a user may make a lab here.
need_lab() {
	need_namespaces
	# shellcheck disable=SC2154 # from lib.sh
	"${as_user[@]}" unshare --map-root-user --net true || skip "user namespaces are refused"
}

# write_script FUNCTION [ARG]...: make ./script, which calls FUNCTION with ARG and its own
# arguments. It has all of the test's functions, and ends at the first command that fails.
write_script() {
	{
		echo "#!$BASH"
		echo 'set -Eeuo pipefail'
		# shellcheck disable=SC2016 # for the script
		echo 'trap '\''echo "failed in the lab: $BASH_COMMAND" >&2'\'' ERR'
		declare -f
		printf '%q ' "$@"
		echo '"$@"'
	} >script
	chmod a+rx script
}

# in_lab HOSTS DEVICES [--OPTION=VALUE]... FUNCTION [ARG]...: call FUNCTION on h1 of a new lab,
# where it must succeed. Its output goes to lab.out and lab.err.
in_lab() {
	local options=(--hosts "$1" --devices "$2")
	shift 2
	while [[ $1 == --* ]]; do
		options+=("$1")
		shift
	done
	need_lab
	write_script "$@"
	run lab softnic lab "${options[@]}" -- ./script
}

# in_batch_jobs COMMAND...: COMMAND has the variables of a job on another node, of each batch system.
in_batch_jobs() {
	echo 'node7 1' >nodes
	export SLURM_JOB{,_}ID=7 SLURM_{,JOB_}NODELIST=node7 SLURM_{NNODES,JOB_NUM_NODES,TASKS_PER_NODE}=1
	export HYDRA_BOOTSTRAP=slurm HYDRA_LAUNCHER_EXTRA_ARGS=--external-launcher
	export PBS_ENVIRONMENT=PBS_BATCH {PBS_,COBALT_,LSB_}JOBID=7 {PBS,COBALT}_NODEFILE="$PWD/nodes"
	export LSB_MCPU_HOSTS='node7 1' LSF_BINDIR=/missing LOADL_STEP_ID=7 {LOADL,PE}_HOSTFILE="$PWD/nodes"
	export SGE_ROOT=/missing ARC=lx-amd64 JOB_ID=7
	"$@"
}

## For use inside a lab

# host_listens HOST PORT: succeed if a TCP socket listens on PORT of HOST.
host_listens() {
	[[ $(ss -N "$1" -Hltn "sport = $2") ]]
}

# rails_sent HOST: print the bytes that HOST's interfaces have sent.
rails_sent() {
	softnic on "$1" 'cat /sys/class/net/rail*/statistics/tx_bytes' | awk '{ sum += $1 } END { print sum }'
}

# ports_sent HOST: print the bytes that HOST's devices have sent.
ports_sent() {
	softnic on "$1" 'cat /sys/class/infiniband/*/ports/1/counters/port_xmit_data' |
		awk '{ sum += $1 * 4 } END { print sum }'
}

# mpi_across_rails LAUNCHER...: the command runs mpi-check with one rank on each of h1, h2 and h3.
# Each rank sends, puts and serves a get of 1 MiB, which its devices and its rails must have carried.
mpi_across_rails() {
	local host
	"$@" >job.out 2>&1 </dev/null
	# mpirun warns if it loses a race with its own child, whatever the remote shell is.
	expect_equal "the job's output" "$(sed '/Warning: setpgid(/d; /^$/d' job.out)" \
		"$(printf '%s: ok on 3 ranks\n' point-to-point collectives one-sided atomics)"
	for host in h1 h2 h3; do
		(($(ports_sent $host) >= 3 << 20)) || fail "the devices of $host sent $(ports_sent $host) bytes"
		(($(rails_sent $host) >= 3 << 20)) || fail "the rails of $host sent $(rails_sent $host) bytes"
	done
}

# A radix of 1 has h2 launch h3, as in a large job.
# shellcheck disable=SC2034 # for the tests
OPEN_MPI_LAUNCH_TREE=(OMPI_MCA_routed_radix=1 PRTE_MCA_rml_base_radix=1)

# Options for Open MPI without --middleware.
# shellcheck disable=SC2034
OPEN_MPI_ON_THREE_HOSTS=(env "${OPEN_MPI_LAUNCH_TREE[@]}" mpirun --host 'h1,h2,h3')
# shellcheck disable=SC2034
OPEN_MPI_OVER_UCX=(--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca osc ucx
	-x UCX_FENCE_MODE=weak -x UCX_WARN_UNUSED_ENV_VARS=n)
# shellcheck disable=SC2034
OPEN_MPI_OVER_PROVIDER=(--mca pml ^ucx --mca mtl ofi --mca btl 'self,ofi' --mca osc rdma
	-x FI_PROVIDER=softnic)
