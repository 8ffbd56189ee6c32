# shellcheck shell=bash
# QEMU's live migration over rdma:, in the sandbox that libvirt gives it.

# Under TCG, QEMU 7.2 loses dirty pages on any transport if the memory is a multiple of 256 KiB.
GUEST_KIB=32776

# Make a boot sector that writes a counter to each page from 64 KiB to 576 KiB, at each tick of a
# timer that it sets to 250 Hz.
make_disk() {
	as --32 -o disk.o <<-'END'
		.code16
		mov $0x34, %al
		out %al, $0x43
		mov $4773, %ax
		out %al, $0x40
		mov %ah, %al
		out %al, $0x40
		sti
		first_page: hlt
		mov $0x1000, %ax
		next_page: mov %ax, %es
		inc %cx
		mov %cx, %es:0
		movw $0x600d, %es:2
		add $0x100, %ax
		cmp $0x9000, %ax
		jb next_page
		jmp first_page
		.org 510
		.word 0xaa55
	END
	objcopy -O binary -j .text disk.o disk
}

# start_qemu NAME [OPTION]...: its monitor reads from NAME.in.
start_qemu() {
	mkfifo -m 666 "$1.in"
	# shellcheck disable=SC2016 # for sh
	start "$1" sh -c 'exec "$@" <>"$0"' "$1.in" softnic run "${OPTIONS[@]}" -- qemu-system-x86_64 \
		-accel tcg -m "${GUEST_KIB}k" -nodefaults -display none -monitor stdio \
		-drive file=disk,format=raw,snapshot=on,file.locking=off "${@:2}" \
		-sandbox 'on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny'
}

# ask NAME COMMAND PATTERN: whether that monitor has printed PATTERN, after it was given COMMAND.
ask() {
	echo "$2" >"$1.in"
	grep -q "$3" "$1.out"
}

# save_memory NAME: have that QEMU write the guest's memory to NAME.memory, and end.
save_memory() {
	printf '%s\n' 'info migrate' "pmemsave 0 $((GUEST_KIB << 10)) \"$1.memory\"" quit >"$1.in"
	finish "$1"
}

# migrates PIN: the memory of a running guest arrives whole. PIN is on or off, for rdma-pin-all.
migrates() {
	need qemu-system-x86_64 as objcopy
	make_peer
	make_disk
	head -c 8M /dev/urandom >data
	start_qemu target -S -incoming "rdma:$SERVER_ADDRESS:4444"
	wait_until cm-listens "${PIDS[target]}"
	start_qemu source -device loader,file=data,addr=0x400000,force-raw=on
	wait_until ask source 'xp /1hx 0x8f002' ': 0x600d'
	printf '%s\n' "migrate_set_capability rdma-pin-all $1" "migrate rdma:$SERVER_ADDRESS:4444" >source.in
	save_memory source # The monitor reads on once the migration has ended.
	wait_until ask target 'info migrate' '[sS]tatus:.*completed'
	save_memory target
	expect_match '[sS]tatus:.*completed' source.out
	cmp source.memory target.memory
	cmp -n 8M data target.memory 0 4M
}

TIME_LIMIT=180 add_test sandbox migrates off
TIME_LIMIT=180 add_test sandbox/loss with_fault drop=1% migrates off
TIME_LIMIT=180 add_test sandbox/pin-all migrates on
TIME_LIMIT=180 add_test sandbox/pin-all/loss with_fault drop=1% migrates on
