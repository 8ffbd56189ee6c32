# shellcheck shell=bash
# Our libfabric provider on the kernel's Soft-RoCE, with no preload, and between that and softnic0.

prepare() {
	! command -v qemu-system-x86_64 >/dev/null || rxe-guest --fetch
}

on_rxe() {
	local script=$SRCDIR/tests/interop/rxe-fabric host
	need_namespaces
	need qemu-system-x86_64 busybox cpio xz fi_pingpong
	[[ -w /dev/net/tun ]] || skip "/dev/net/tun is not writable"
	((EUID == 0)) || as_user=(unshare --map-user=65534 --map-group=65534)
	host=("$script" softnic "${as_user[@]}" softnic run --netdev br0 --)
	rxe-guest --timeout 900 --host "${host[*]@Q} >softnic.out 2>softnic.err" -- \
		env "FABRIC_TESTS=$STAGE/build/tests/fabric" "FI_PROVIDER_PATH=$STAGE/build/lib/softnic" \
		"$script" rxe >rxe.out
	expect_count 2 '^passed: ' softnic.out
	expect_count 3 '^passed: ' rxe.out
}
TIME_LIMIT=960 add_test provider on_rxe
