# shellcheck shell=bash
# Reading the port's counters as a user would: from sysfs, in another process.

PORT_SYSFS=/sys/class/infiniband/softnic0/ports/1

# hold_device: keep the device open until the test ends. The counters start again from 0 once
# the daemon has ended.
hold_device() {
	need ibv_asyncwatch
	start holder softnic run "${OPTIONS[@]}" -- ibv_asyncwatch -d softnic0
	wait_until grep -q 'async event FD' holder.out
}

# counter FILE: print the counter in FILE, such as counters/port_xmit_packets.
counter() {
	# shellcheck disable=SC2154 # from lib.sh
	"${as_user[@]}" softnic run "${OPTIONS[@]}" -- cat "$PORT_SYSFS/$1"
}

# has_counted FILE LEAST: succeed if the counter in FILE is at least LEAST.
has_counted() {
	(($(counter "$1") >= $2))
}

# expect_counted FILE LEAST: fail unless the counter in FILE is at least LEAST.
expect_counted() {
	has_counted "$@" || fail "$1 is $(counter "$1"), which is less than $2"
}
