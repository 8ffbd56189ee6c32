# shellcheck shell=bash
# The lessons on the kernel's Soft-RoCE, with no preload. Each checks its own outcome.

prepare() {
	! command -v qemu-system-x86_64 >/dev/null || rxe-guest --fetch
}

on_rxe() {
	local folder=$STAGE/build/lib/softnic
	need_namespaces
	need qemu-system-x86_64 busybox cpio xz
	[[ -w /dev/net/tun ]] || skip "/dev/net/tun is not writable"
	# shellcheck disable=SC2016
	rxe-guest --timeout 240 -- env "FI_PROVIDER_PATH=$folder" sh -c \
		'for lesson; do "$lesson" -d rxe0 -g 1 && echo "passed: $lesson"; done' sh \
		"$folder"/lesson-* >rxe.out
	# The guest has one device, which is enough for all lessons but four.
	expect_count $(($(softnic demo --list | wc -l) - 4)) '^passed: ' rxe.out
	expect_match '^lesson-failover: two devices are needed' rxe.out
	expect_count 3 '^lesson-(incast|pfc-victim|dcqcn): more devices are needed' rxe.out
	expect_match 'nothing was lost' rxe.out
	expect_match 'got "GOODBYE"' rxe.out
	expect_match 'this device frees unsignaled slots by itself' rxe.out
}
TIME_LIMIT=300 add_test lessons on_rxe
