# shellcheck shell=bash
# Our libfabric provider under stock programs.

# shellcheck source=tests/harness/shell/provider.sh
source "$SRCDIR/tests/harness/shell/provider.sh"
# shellcheck source=tests/harness/shell/lab.sh
source "$SRCDIR/tests/harness/shell/lab.sh"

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
	expect_match 'softnic0 is left out, because FI_SOFTNIC_DEVICE is' other.err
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

add_test traits/infiniband fabric_cases traits 'ib_*' --profile connectx5-ib
add_test traits/limited-pkey fabric_cases traits 'limited_*' --profile connectx5-ib --pkeys 0x7fff,0x8001
add_test traits/devices fabric_cases traits 'devices_*' --devices 2
add_test traits/efa fabric_cases traits 'efa_*' --profile efa
add_test memlock/regions fabric_cases memlock 'regions_*' --profile connectx5 --memlock 8M

# with_settings VARIABLE=VALUE... -- COMMAND...: each variable has the prefix FI_SOFTNIC_.
with_settings() {
	while [[ $1 != -- ]]; do
		export "FI_SOFTNIC_$1"
		shift
	done
	"${@:2}"
}
add_test traits/settings with_settings PKEY=0x8001 SERVICE_LEVEL=9 TRAFFIC_CLASS=106 FABRIC=spine DEVICE= -- \
	fabric_cases traits 'settings_*' --profile connectx5-ib
add_test traits/port with_settings DEVICE=softnic0:1 -- fabric_cases traits 'port_*' --devices 2
add_test traits/on-demand-paging with_settings MR_CACHE=1 -- fabric_cases traits 'odp_*' --profile connectx5

refuses_bad_settings() {
	local setting
	need_part libfabric
	need fi_info
	export FI_LOG_LEVEL=warn FI_PROVIDER=softnic
	for setting in SERVICE_LEVEL={16,low} TRAFFIC_CLASS=-2 PKEY=0x18001; do
		run_to_status 61 "$setting" env "FI_SOFTNIC_$setting" softnic run -- fi_info
		expect_match "FI_SOFTNIC_${setting%=*} is '${setting#*=}', which is not a number from 0 to " "$setting.err"
	done
	run_to_status 61 absent env FI_SOFTNIC_PKEY=0x8002 softnic run --profile connectx5-ib -- fi_info
	expect_match 'softnic0 has no P_Key of the partition in FI_SOFTNIC_PKEY' absent.err
}
add_test bad-settings refuses_bad_settings

# with_addresses ADDRESS0 ADDRESS1 COMMAND...: this host has both ends of a veth pair, veth0 and
# veth1, and each has only that address.
with_addresses() {
	need_namespaces
	ip -batch - <<-END
		link add veth0 type veth peer name veth1
		address add $1 dev veth0
		address add $2 dev veth1
		link set veth0 up
		link set veth1 up
	END
	wait_until has_carrier
	"${@:3}"
}
add_test traits/ipv6-only with_addresses '2001:db8::1/64 nodad' '2001:db8::2/64 nodad' \
	fabric_cases traits 'ipv6_*' --profile connectx5 --netdev veth0
add_test addresses/ipv6-only with_addresses '2001:db8::1/64 nodad' '2001:db8::2/64 nodad' \
	fabric_cases addresses_test '*default_address*' --profile connectx5 --netdev veth0
add_test connected/ipv6-on-ipv4-port with_addresses 198.51.100.1/24 203.0.113.1/24 \
	fabric_cases connected_test '*ipv6_wildcard*' --netdev veth0
add_test traits/subnets with_addresses 198.51.100.1/24 203.0.113.1/24 \
	fabric_cases traits 'subnets_*' --netdev veth0,veth1

routed_rails_are_one_fabric() {
	need_part libfabric
	need fi_info
	in_lab 1 2 fi_info -p softnic -t FI_EP_RDM
	expect_count 2 'domain: softnic[01]$' lab.out
	expect_count 2 'fabric: 198\.18\.0\.0/24$' lab.out
}
add_test traits/routed-rails routed_rails_are_one_fabric

needs_no_libefa() {
	need_part libfabric
	need readelf
	readelf --wide --dynamic --dyn-syms "$STAGE"/build/lib/softnic/libsoftnic-fi.so >elf.out
	expect_match 'NEEDED.*libibverbs' elf.out
	expect_count 0 'libefa|efadv_' elf.out
}
add_test no-libefa needs_no_libefa
