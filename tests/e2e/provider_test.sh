# shellcheck shell=bash
# Stock programs on our libfabric provider, with the command lines of docs/libfabric.md.

is_listed() {
	need fi_info
	run info softnic run -- fi_info -p softnic
	expect_count 2 '^provider: ' info.out
	expect_count 2 '^provider: softnic$' info.out
}
add_test info is_listed

says_why_a_hint_fails() {
	need fi_info
	run_to_status 61 info env FI_LOG_LEVEL=info softnic run -- fi_info -p softnic -c FI_MULTICAST
	expect_match 'softnic0 FI_EP_RDM: hint caps has \[FI_MULTICAST\] ' info.err
	run_to_status 61 type env FI_LOG_LEVEL=info softnic run -- fi_info -p softnic -t FI_EP_MSG
	expect_match 'hint ep_attr->type is FI_EP_MSG, which is not' type.err
	run_to_status 61 other env FI_LOG_LEVEL=info FI_SOFTNIC_DEVICE=none softnic run -- fi_info -p softnic
	expect_match 'softnic0 is not FI_SOFTNIC_DEVICE' other.err
}
add_test rejected-hint says_why_a_hint_fails

keeps_other_providers() {
	run plain env -u FI_PROVIDER_PATH softnic run -- printenv FI_PROVIDER_PATH
	expect_match '^/[^:]*/libfabric:[^:]*/lib/softnic$' plain.out
	run own env FI_PROVIDER_PATH=/mine softnic run -- softnic env
	expect_match "^export FI_PROVIDER_PATH='/mine:[^:]*/lib/softnic'$" own.out
}
add_test path keeps_other_providers

# pingpong ENDPOINT LAST-SIZE
pingpong() {
	need fi_pingpong
	TCP_PORT=47592 pair fi_pingpong -p softnic -e "$1" -c -I 2 -S all
	expect_match "^$2 +2 +=2 " client.out
}
add_test pingpong/rdm/loopback pingpong rdm 6m
add_test pingpong/rdm/veth on_veth pingpong rdm 6m
add_test pingpong/dgram/loopback pingpong dgram 3k
add_test pingpong/dgram/veth on_veth pingpong dgram 768

# The filter leaves only GID 2, which is IPv6, a way through.
on_another_gid() {
	need nft
	nft 'table ip no4 { chain input { type filter hook input priority 0; udp dport 4791 drop; }; }'
	export FI_SOFTNIC_GID_INDEX=2
	"$@"
}
add_test pingpong/gid-index on_veth on_another_gid pingpong dgram 768

# With no other transport named, a job cannot fall back to one.
MPIRUN=(mpirun --oversubscribe --bind-to none --mca mpi_yield_when_idle 1 --mca pml cm --mca mtl ofi
	--mca mtl_ofi_provider_include softnic --mca btl self --mca osc pt2pt)

expect_job() { # RANKS
	expect_equal "the job's output" "$(cat job.out job.err)" \
		"$(printf "%s: ok on $1 ranks\n" point-to-point collectives one-sided atomics)"
}

mpi_on_one_host() {
	need mpirun mpi-check
	run job "${MPIRUN[@]}" -n 8 softnic run -- mpi-check
	expect_job 8
}
add_test open-mpi/one-host mpi_on_one_host

netpipe() {
	need mpirun NPopenmpi
	run job "${MPIRUN[@]}" -n 2 softnic run -- NPopenmpi -i -n 2 -u 1048577
	expect_count 37 'Integrity check passed' job.err
}
add_test open-mpi/netpipe netpipe

# Hosts 1 to 4 on a bridge, whose own address is the launcher's.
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

# Each host runs the one command that a stand-in for ssh hands it.
mpi_on_four_hosts() {
	local hosts=() host
	need mpirun mpi-check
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
	run job "${MPIRUN[@]}" -n 4 --host 198.51.100.1,198.51.100.2,198.51.100.3,198.51.100.4 \
		--mca plm_rsh_agent "$PWD/remote-shell" --mca plm_rsh_no_tree_spawn 1 \
		softnic run --netdev veth0 -- mpi-check
	expect_job 4
}
add_test open-mpi/four-hosts mpi_on_four_hosts
