# shellcheck shell=bash
# What the tests of our libfabric provider share. The command lines are those of docs/libfabric.md.

# shellcheck source=tests/harness/shell/mpirun.sh
source "$SRCDIR/tests/harness/shell/mpirun.sh"

# pingpong ENDPOINT LAST-SIZE: run a pair of fi_pingpong over all sizes, which must reach LAST-SIZE.
pingpong() {
	need_part libfabric
	need fi_pingpong
	TCP_PORT=47592 pair fi_pingpong -p softnic -e "$1" -c -I 2 -S all
	expect_match "^$2 +2 +=2 " client.out
}

MPIRUN=("${MPIRUN_OVER_LIBFABRIC[@]}" -x FI_PROVIDER=softnic)

# expect_job RANKS: fail unless the output of mpi-check is exactly that of a success.
expect_job() {
	expect_equal "the job's output" "$(cat job.out job.err)" \
		"$(printf "%s: ok on $1 ranks\n" point-to-point collectives one-sided atomics)"
}

# mpi_on_one_host: run mpi-check on 8 ranks.
mpi_on_one_host() {
	need_part libfabric
	need mpirun mpi-check
	run job "${MPIRUN[@]}" -n 8 softnic run -- mpi-check
	expect_job 8
}

# netpipe: run NetPIPE's integrity check between 2 ranks.
netpipe() {
	need_part libfabric
	need mpirun NPopenmpi
	run job "${MPIRUN[@]}" -n 2 softnic run -- NPopenmpi -i -n 2 -u 1048577
	expect_count 37 'Integrity check passed' job.err
}

# make_hosts: create the hosts 1 to 4 on a bridge, and store their namespaces in the caller's
# $hosts. The launcher has the bridge's own address.
make_hosts() {
	need_namespaces
	ip -batch - <<<$'link add br0 up type bridge\naddress add 198.51.100.254/24 dev br0'
	for host in 1 2 3 4; do
		unshare --net sleep infinity &
		wait_until has_own_network $!
		hosts[host]=/proc/$!/ns/net
		ip link add "port$host" up master br0 type veth peer name veth0 netns $!
		host_setup "$host" | nsenter "--net=${hosts[host]}" ip -batch -
		wait_until has_carrier nsenter "--net=${hosts[host]}"
	done
}

# mpi_on_four_hosts: run mpi-check on four hosts. Each runs the one command that a stand-in for ssh
# hands it.
mpi_on_four_hosts() {
	local hosts=() host
	need_part libfabric
	need mpirun mpi-check strace
	make_hosts
	# shellcheck disable=SC2016 # the script's own arguments
	printf '#!/bin/sh\nhost=$1\nshift\necho "$*" >%q/"$host"\nexec sleep 60\n' "$PWD" >remote-shell
	chmod a+rx remote-shell
	for host in "${!hosts[@]}"; do
		mkfifo -m 666 "198.51.100.$host"
		# shellcheck disable=SC2034 # on_peer reads it
		enter_peer=(nsenter "--net=${hosts[host]}" unshare --uts sh -c "hostname host$host && exec \"\$@\"" -)
		on_peer start "host$host" sh "198.51.100.$host"
	done
	run job "${WITHOUT_SETPGID_RACE[@]}" "${MPIRUN[@]}" -n 4 \
		--host 198.51.100.1,198.51.100.2,198.51.100.3,198.51.100.4 \
		--mca plm_rsh_agent "$PWD/remote-shell" --mca plm_rsh_no_tree_spawn 1 \
		softnic run --netdev veth0 --profile "${SOFTNIC_PROFILE:-default}" -- mpi-check
	expect_job 4
}

# on_profile NAME COMMAND...: programs use that profile.
on_profile() {
	export SOFTNIC_PROFILE=$1
	"${@:2}"
}

# with_fabric_loss COMMAND...: 2% of the UDP datagrams are dropped. The filter sees a batch as one
# datagram, so a loss takes many packets at once.
with_fabric_loss() {
	need_namespaces
	need nft
	nft 'table inet loss { chain input { type filter hook input priority 0;
		udp dport 4791 counter numgen random mod 50 == 0 drop; }; }'
	with_io sockets "$@"
	nft list table inet loss >rules.out
	expect_match 'counter packets [1-9]' rules.out
}

# fabric_cases PROGRAM PATTERN OPTION...: run the cases of tests/fabric/PROGRAM that match PATTERN,
# under these options of softnic run. The output goes to cases.out.
fabric_cases() {
	need_part libfabric
	[[ -x $STAGE/build/tests/fabric/$1 ]] || skip "cmocka was not found by configure"
	run cases softnic run "${@:3}" -- "$STAGE/build/tests/fabric/$1" "$2"
	expect_match 'PASSED .* [1-9][0-9]* test' cases.err
	# The cases of memlock find the limit by passing it.
	[[ $1 != memlock ]] || may_explain cases
}
