# shellcheck shell=bash
# rdma_cm against the kernel's, and beside it, in one boot of a QEMU guest.

prepare() {
	! command -v qemu-system-x86_64 >/dev/null || rxe-guest --fetch
}

with_rxe() {
	local scripts=$SRCDIR/tests/interop host
	need_namespaces
	need qemu-system-x86_64 busybox cpio xz nft rdma rping ib_send_bw ibv_rc_pingpong
	[[ -w /dev/net/tun ]] || skip "/dev/net/tun is not writable"
	# To an ordinary user, rxe-guest gives a user namespace in which that user is root.
	((EUID == 0)) || as_user=(unshare --map-user=65534 --map-group=65534)
	host=("$scripts/rxe-cm-exchanges" softnic "${as_user[@]}" softnic run --netdev br0 --)
	# shellcheck disable=SC2016 # for the guest's shell
	rxe-guest --timeout 300 --host "${host[*]@Q} >softnic.out 2>softnic.err" -- env "PATH=$PATH" \
		sh -ec '"$0/beside-rxe"; "$0/rxe-cm-exchanges" rxe env' "$scripts" >rxe.out

	expect_count 2 '^\s+(rxe0|softnic0)\s+[0-9a-f]{16}$' rxe.out
	expect_count 7 '^passed beside rxe: ' rxe.out
	expect_count 0 '^softnic:' rxe.out
	expect_count 22 '^passed: ' softnic.out
	expect_count 22 '^passed: ' rxe.out
	expect_count 2 'counter packets [1-9].* drop' softnic.out
	expect_count 2 'counter packets [1-9].* accept' softnic.out
}
TIME_LIMIT=360 add_test both-roles-and-beside with_rxe
