# shellcheck shell=bash
# Against the kernel's Soft-RoCE, in a QEMU guest. One boot serves all of rxe-exchanges.

prepare() {
	! command -v qemu-system-x86_64 >/dev/null || rxe-guest --fetch
}

# against_rxe server|client: softnic's role.
against_rxe() {
	local exchanges=$SRCDIR/tests/interop/rxe-exchanges rxe_role=server host
	need_namespaces
	need qemu-system-x86_64 busybox cpio xz ibv_rc_pingpong
	[[ -w /dev/net/tun ]] || skip "/dev/net/tun is not writable"
	[[ $1 == client ]] || rxe_role=client
	# To an ordinary user, rxe-guest gives a user namespace in which that user is root.
	((EUID == 0)) || as_user=(unshare --map-user=65534 --map-group=65534)
	host=("$exchanges" softnic "$1" "${as_user[@]}" softnic run "${OPTIONS[@]}" --netdev br0 --)
	rxe-guest --timeout 540 --host "${host[*]@Q} >softnic.out 2>softnic.err" -- \
		"$exchanges" rxe "$rxe_role" env "PATH=$STAGE/build/tests:/usr/bin:/bin" >rxe.out
	expect_count 8 '^passed: ' softnic.out
	expect_count 8 '^passed: ' rxe.out
}
for role in server client; do
	TIME_LIMIT=600 add_test_per_io "softnic-is-$role" against_rxe "$role"
done
