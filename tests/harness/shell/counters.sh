# shellcheck shell=bash
# Reading the port's counters as a user would: from sysfs, in another process.

PORT_SYSFS=/sys/class/infiniband/softnic0/ports/1

# The counters start again from 0 soon after the host's last process has closed the device.
hold_device() {
	need ibv_asyncwatch
	start holder softnic run "${OPTIONS[@]}" -- ibv_asyncwatch -d softnic0
	wait_until grep -q 'async event FD' holder.out
}

# counter FILE: print one, as in counters/port_xmit_packets.
counter() {
	# shellcheck disable=SC2154 # from lib.sh
	"${as_user[@]}" softnic run "${OPTIONS[@]}" -- cat "$PORT_SYSFS/$1"
}

# has_counted FILE LEAST
has_counted() {
	(($(counter "$1") >= $2))
}

# expect_counted FILE LEAST
expect_counted() {
	has_counted "$@" || fail "$1 is $(counter "$1"), which is less than $2"
}
