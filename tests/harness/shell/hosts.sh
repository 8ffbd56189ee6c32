# shellcheck shell=bash
# Settings for hosts that lack something. Each with* wraps the rest of its arguments.

with_port_taken() {
	need_namespaces
	need python3
	start squatter python3 -c 'import signal, socket
held = socket.socket(type=socket.SOCK_DGRAM)
held.bind(("", 4791))
signal.pause()'
	wait_until is_listening squatter udp 4791
	"$@"
}

without_io_uring() {
	as_user+=(no-io-uring)
	"$@"
}

# preload_daemon LIBRARIES: the daemon makes the sockets and gets no environment, so in a copy of
# the installation a script takes its place.
preload_daemon() {
	need_namespaces
	cp -R "$STAGE"/build/{bin,lib} .
	printf '#!/bin/sh\nLD_PRELOAD="%s" exec "%s" "$@"\n' "$1" \
		"$STAGE/build/lib/softnic/softnic-daemon" >lib/softnic/softnic-daemon
	chmod -R a+rX bin lib
	PATH=$PWD/bin:$PATH
}

with_small_buffers() {
	need ss
	preload_daemon "$STAGE/build/tests/harness/tools/.libs/small-buffers.so"
	"$@"
	# A new process shows what the daemon hands out. The kernel reports twice the size.
	start probe softnic run -- ibv_rc_pingpong -g 0
	wait_until is_listening probe tcp "$TCP_PORT"
	expect_equal "the buffer" "$(ss -Huam 'sport = :4791' | grep -o 'rb[0-9]*' | sort -u)" rb425984
}
