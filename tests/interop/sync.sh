# shellcheck shell=bash
# For scripts that run under rxe-guest, and wait for each other.

# The other side must not wait for one that has failed.
trap '(($? == 0)) || touch "$RXE_SYNC/failed"' EXIT

await() {
	local until=$((SECONDS + 120))
	until "$@"; do
		[[ ! -e $RXE_SYNC/failed ]] && ((SECONDS < until)) || exit 1
		sleep 0.1
	done
}

is_listening() {
	grep -qs ":$(printf %04X "$1") [0-9A-F:]* 0A " /proc/net/tcp{,6}
}

kernel_listens() {
	[[ $(rdma resource show cm_id) == *LISTEN* ]]
}
