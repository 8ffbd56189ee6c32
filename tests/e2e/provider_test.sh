# shellcheck shell=bash
# Our libfabric provider under stock programs.

# shellcheck source=tests/harness/shell/provider.sh
source "$SRCDIR/tests/harness/shell/provider.sh"

is_listed() {
	need_part libfabric
	need fi_info
	run info softnic run -- fi_info -p softnic
	expect_count 3 '^provider: ' info.out
	expect_count 3 '^provider: softnic$' info.out
}
add_test info is_listed

says_why_a_hint_fails() {
	need_part libfabric
	need fi_info
	run_to_status 61 info env FI_LOG_LEVEL=info softnic run -- fi_info -p softnic -c FI_MULTICAST
	expect_match 'softnic0 FI_EP_RDM: hint caps has \[FI_MULTICAST\] ' info.err
	run_to_status 61 type env FI_LOG_LEVEL=info softnic run -- fi_info -p softnic -t FI_EP_DGRAM -c FI_RMA
	expect_match 'FI_EP_RDM: hint ep_attr->type is FI_EP_DGRAM, which is not' type.err
	run_to_status 61 other env FI_LOG_LEVEL=info FI_SOFTNIC_DEVICE=none softnic run -- fi_info -p softnic
	expect_match 'softnic0 is not FI_SOFTNIC_DEVICE' other.err
}
add_test rejected-hint says_why_a_hint_fails

keeps_other_providers() {
	need_part libfabric
	run_to_status 1 plain env -u FI_PROVIDER_PATH softnic run -- printenv FI_PROVIDER_PATH
	run own env FI_PROVIDER_PATH=/mine softnic run -- softnic env
	expect_match "^export FI_PROVIDER_PATH='/mine:[^:]*/lib/softnic'$" own.out
}
add_test path keeps_other_providers

add_test pingpong/rdm/loopback pingpong rdm 6m
add_test pingpong/rdm/veth on_veth pingpong rdm 6m
add_test pingpong/msg/loopback pingpong msg 6m
add_test pingpong/msg/veth on_veth pingpong msg 6m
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

add_test open-mpi/one-host mpi_on_one_host
add_test open-mpi/netpipe netpipe
add_test open-mpi/four-hosts mpi_on_four_hosts

add_test efa/pingpong/rdm on_profile efa pingpong rdm 6m
add_test efa/pingpong/msg on_profile efa pingpong msg 6m
add_test efa/pingpong/dgram on_profile efa pingpong dgram 3k
add_test efa/open-mpi on_profile efa mpi_on_one_host
