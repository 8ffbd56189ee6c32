# shellcheck shell=bash
# QEMU's live migration over rdma:, in the sandbox that libvirt gives it.

# ask COMMAND PATTERN: whether the source's monitor has printed PATTERN, after it was given COMMAND.
ask() {
	echo "$1" >monitor.in
	grep -q "$2" source.out
}

migrates_in_a_sandbox() {
	local qemu=(softnic run "${OPTIONS[@]}" -- qemu-system-x86_64 -accel tcg -m 32 -nodefaults
		-display none -S -sandbox 'on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny')
	need qemu-system-x86_64
	make_peer
	mkfifo -m 666 monitor.in
	exec 9<>monitor.in
	start target "${qemu[@]}" -incoming "rdma:$SERVER_ADDRESS:4444"
	wait_until cm-listens "${PIDS[target]}"
	start source sh -c 'exec "$@" <monitor.in' sh "${qemu[@]}" -monitor stdio
	echo "migrate rdma:$SERVER_ADDRESS:4444" >monitor.in
	wait_until ask 'info migrate' '[sS]tatus:.*completed'
	kill -0 "${PIDS[target]}"
}
add_test sandbox migrates_in_a_sandbox
