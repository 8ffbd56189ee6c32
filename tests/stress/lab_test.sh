# shellcheck shell=bash disable=SC2016 # single quotes hold the scripts of inner shells
# kill -9 of softnic lab, at moments that LAB_SEED chooses.

# shellcheck source=tests/harness/shell/lab.sh
source "$SRCDIR/tests/harness/shell/lab.sh"

HOSTS=4
KILLS=50

two_servers_listen() {
	(($(softnic status | grep -c 'rdma_cm id *LISTENING') == 2))
}

# Traffic on both rails, a process that detaches itself, and a file in each private place. There is
# no TCP, because the kernel keeps a namespace until its connections have timed out.
busy_lab() {
	softnic on h4 'touch /dev/shm/file; setsid sleep 600 &'
	softnic on h2 rping -s -a h2 &
	softnic on h3 'rping -s -a h3-1; true' &
	wait_until two_servers_listen
	rping -c -a h2 &
	softnic on h4 rping -c -a h3-1 &
	echo busy
	wait
}

has_only_processes() {
	local now=(/proc/[0-9]*)
	[[ ${now[*]} == "$1" ]]
}

# The kernel counts the namespaces below a user namespace, and refuses one above the limits there.
# This makes such a user namespace for the labs, and a process in it that sets limits on request.
count_namespaces() {
	mkfifo -m 666 limits
	start counter unshare --map-current-user --keep-caps sh -ec 'echo ready
		while read -r kind limit; do echo "$limit" >"/proc/sys/user/max_${kind}_namespaces"
			echo "$kind $limit"; done <>limits'
	wait_until grep -q ready counter.out
	as_user+=(nsenter --user --preserve-credentials --target "${PIDS[counter]}")
}

limit_namespaces() {
	echo "$1 $2" >limits
	wait_until grep -qx "$1 $2" counter.out
}

lab_starts() {
	"${as_user[@]}" softnic lab --hosts $HOSTS true 2>>refusals
}

# With room for exactly one lab, a lab starts only if no earlier one has left a namespace.
expect_no_namespace_left() {
	local kind
	for kind in user pid; do limit_namespaces $kind 1; done
	for kind in net uts ipc; do limit_namespaces $kind $((HOSTS + 1)); done
	limit_namespaces mnt $((HOSTS + 2))
	wait_until lab_starts
	limit_namespaces net $HOSTS
	! lab_starts || fail "the limits leave room for more than one lab"
}

# kill_lab NAME [MICROSECONDS]: kill a busy lab after that time, or else once its traffic has begun.
kill_lab() {
	local before=(/proc/[0-9]*)
	start "$1" softnic lab --hosts $HOSTS --devices 2 --check -- ./script
	if (($# > 1)); then sleep "$2e-6"; else wait_until grep -q busy "$1.out"; fi
	kill -KILL "${PIDS[$1]}"
	finish "$1" 137
	wait_until has_only_processes "${before[*]}"
	may_explain "$1" # A program may see its peer die first.
}

random_kills() {
	local round begin_us span_us mounts
	need_lab
	need rping
	mount -t tmpfs none /dev/shm
	mount -t tmpfs none /run
	mkdir -m 777 tmp
	export TMPDIR=$PWD/tmp
	mounts=$(</proc/self/mountinfo)
	count_namespaces
	write_script busy_lab
	begin_us=${EPOCHREALTIME/./}
	kill_lab first
	span_us=$((2 * (${EPOCHREALTIME/./} - begin_us)))
	RANDOM=${LAB_SEED:-1}
	# The square of a random fraction favours the early moments, when the lab is being built.
	for ((round = 0; round < KILLS; round++)); do
		kill_lab "lab$round" $((span_us * RANDOM ** 2 >> 30))
	done
	expect_equal "the files" "$(find tmp /dev/shm /run -mindepth 1)" ''
	expect_equal "the mounts" "$(</proc/self/mountinfo)" "$mounts"
	expect_no_namespace_left
}
TIME_LIMIT=200 add_test kills random_kills
