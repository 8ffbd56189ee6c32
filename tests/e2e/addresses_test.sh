# shellcheck shell=bash
# LIDs, P_Keys and GID types, as programs with known bugs and the stock tools meet them.

# address_bug CASE OUTCOME EXPLANATION OPTION...
address_bug() {
	run default softnic run -- address-bugs "$1"
	expect_equal "the outcome on our own device" "$(<default.out)" ok
	run profile softnic run "${@:4}" -- address-bugs "$1"
	expect_equal "the outcome with ${*:4}" "$(<profile.out)" "$2"
	[[ $3 ]] || return 0
	expect_match "^softnic: .*$3.* \[profile $5\]$" profile.err
	may_explain profile
}
add_bug() { add_test "bug/$1" address_bug "$@"; }
RETRIES='transport retry counter exceeded'
add_bug lid-zero "$RETRIES" "dlid is 0, which no port has.* this port's is 0x4001" --profile connectx5-ib
add_bug fixed-lid "$RETRIES" "dlid is 0x1, which is the subnet manager's" --profile connectx5-ib
# This program makes no call that a correct one could not make, so it gets no explanation.
add_bug roce-gids-only 'no GID' '' --profile connectx5-ib
add_bug no-grh 'Invalid argument' 'is_global is 0, .* IBV_QPF_GRH_REQUIRED' --profile connectx5-ib --grh-required
add_bug first-pkey "$RETRIES" 'both QPs have the P_Key 0x7fff, a limited member' \
	--profile connectx5-ib --pkeys 0x7fff,0xffff
add_bug first-ipv4-gid "$RETRIES" "GID 2 is RoCEv1; the receiver must use index 3" --profile connectx5

a_plain_port_forgives() {
	run grh softnic run --profile connectx5-ib -- address-bugs no-grh
	run pkey softnic run --profile connectx5-ib -- address-bugs first-pkey
	expect_equal "the outcomes" "$(cat grh.out pkey.out)" $'ok\nok'
}
add_test bug/plain-port a_plain_port_forgives

# port_files PROFILE FILE...: write the port's files to files.out.
port_files() {
	local files=("${@:2}")
	run files softnic run --profile "$1" -- cat "${files[@]/#//sys/class/infiniband/softnic0/ports/1/}"
}

infiniband_files() {
	port_files connectx5-ib link_layer lid sm_lid gids/0 gid_attrs/types/0 pkeys/{0,1,2,15}
	expect_equal "the files" "$(paste -sd, files.out)" \
		'InfiniBand,0x4001,0x1,fe80:0000:0000:0000:0253:4eff:7f00:0001,IB/RoCE v1,0xffff,0x7fff,0x8001,0x0000'
}
add_test sysfs/connectx5-ib infiniband_files

connectx_files() {
	local link_local=fe80:0000:0000:0000:0253:4eff:7f00:0001 ipv4=0000:0000:0000:0000:0000:ffff:7f00:0001
	port_files connectx5 gids/{0,1,2,3} gid_attrs/types/{0,1,2,3} lid
	expect_equal "the files" "$(paste -sd, files.out)" \
		"$link_local,$link_local,$ipv4,$ipv4,IB/RoCE v1,RoCE v2,IB/RoCE v1,RoCE v2,0x0"
}
add_test sysfs/connectx5 connectx_files

wrong_options() {
	run_to_status 125 roce softnic run --grh-required -- true
	expect_explanation roce '--grh-required is for InfiniBand; add --profile connectx5-ib'
	run_to_status 125 key softnic run --profile connectx5-ib --pkeys 0xffff,0x8000 -- true
	expect_explanation key 'P_Keys other than 0 and 0x8000'
}
add_test options wrong_options

devices_collide() {
	need_namespaces
	ip -batch - <<-END
		link add one type veth peer name two
		address add 198.18.0.5/24 dev one
		address add 198.19.0.5/24 dev two
		link set one up
		link set two up
	END
	run bugs softnic run --profile connectx5-ib --netdev one,two -- address-bugs first-pkey
	expect_explanation bugs 'the ports at 198.18.0.5 and 198.19.0.5 collide on the LID 0x4005'
}
add_test collision devices_collide
