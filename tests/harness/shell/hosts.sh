# shellcheck shell=bash
# Settings for hosts that lack something. Each with* function runs its arguments as a command.

# with_port_taken COMMAND...: another program holds UDP port 4791.
with_port_taken() {
	need_namespaces
	need python3
	start port-holder python3 -c 'import signal, socket
held = socket.socket(type=socket.SOCK_DGRAM)
held.bind(("", 4791))
signal.pause()'
	wait_until is_listening port-holder udp 4791
	"$@"
}

# without_io_uring COMMAND...: a seccomp filter refuses io_uring to the programs that it starts.
without_io_uring() {
	as_user+=(no-io-uring)
	"$@"
}

# preload_daemon LIBRARIES: make the daemon, which creates the sockets, load these libraries. It
# gets no environment, so a script takes its place in a copy of the installation.
preload_daemon() {
	need_namespaces
	cp -R "$STAGE"/build/{bin,lib} .
	printf '#!/bin/sh\nLD_PRELOAD="%s" exec "%s" "$@"\n' "$1" \
		"$STAGE/build/lib/softnic/softnic-daemon" >lib/softnic/softnic-daemon
	chmod -R a+rX bin lib
	PATH=$PWD/bin:$PATH
}

# with_small_buffers COMMAND...: socket buffers are limited to the usual 208 KiB.
with_small_buffers() {
	need ss
	preload_daemon "$STAGE/build/tests/harness/tools/.libs/small-buffers.so"
	"$@"
	# A new process shows what the daemon hands out. The kernel reports twice the size.
	start probe softnic run -- ibv_rc_pingpong -g 0
	wait_until is_listening probe tcp "$TCP_PORT"
	expect_equal "the buffer" "$(ss -Huam 'sport = :4791' | grep -o 'rb[0-9]*' | sort -u)" rb425984
}
