# shellcheck shell=bash
# The largest message. It is too slow for the quick suite.

one_gibibyte() {
	# Two of these may run at once, with two processes each.
	(($(awk '/^MemAvailable:/ { print $2 }' /proc/meminfo) > 10 << 20)) ||
		skip "needs 10 GiB of free memory"
	compare -s 1G --only send,write,read
}
TIME_LIMIT=600 add_test_per_io 1-gib one_gibibyte
