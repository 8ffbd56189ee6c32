# shellcheck shell=bash
# The manual's command blocks, which are the scripts that README.md and docs/*.md fence as sh.
#
# PAGE and TEXT name a block. PAGE is a path in the checkout, and TEXT is a piece of a line that
# only this block of the page has. A final $ stands for the end of the line. e2e/manual/blocks fails
# unless each block has an entry:
#
#	add_block_test NAME PAGE TEXT COMMAND...   a test, which finds the block in block.sh
#	block_is_run PAGE TEXT                     other tests of the file, or a step of CI, run it
#	block_cannot_run PAGE TEXT REASON          it needs something that the tests lack

# checkout: print the folder of the source tree.
checkout() {
	sed -n 's/^abs_top_srcdir = //p' "$BUILD/Makefile"
}

# The start of an awk program that reads pages. It calls block(LINE, SCRIPT) for each block, where
# LINE is the number of the opening fence. A fence in a list is indented, and so is its script.
# shellcheck disable=SC2016 # for awk
READ_BLOCKS='
	BEGIN { text = ENVIRON["TEXT"]; sub(/\$$/, "\n", text) }
	opened && /^ *```$/ { block(opened, script); opened = 0 }
	opened { script = script substr($0, indent) "\n" }
	/^ *```(sh|bash|shell)$/ { opened = FNR; indent = index($0, "`"); script = "" }'

# list_blocks FILE [TEXT]: print FILE:LINE for each block of FILE, or for those that hold TEXT.
list_blocks() {
	TEXT=${2-$'\n'} awk "$READ_BLOCKS"'
		function block(line, script) { if (index(script, text)) print FILENAME ":" line }' "$1"
}

# print_block FILE TEXT: print the block of FILE that holds TEXT, and fail unless there is just one.
print_block() {
	TEXT=$2 awk "$READ_BLOCKS"'
		function block(line, script) { if (index(script, text) && !found++) printf "%s", script }
		END { exit found != 1 }' "$1" && return
	echo "$1 does not have exactly one block with '$2'" >&2
	return 1
}

# print_from_manual PAGE TEXT: print that block.
print_from_manual() {
	print_block "$(checkout)/$1" "$2"
}

## Entries

# block_is_run PAGE TEXT. The guard collects the entries in the file $BLOCK_ENTRIES.
block_is_run() {
	[[ -z ${BLOCK_ENTRIES-} ]] || echo "$1 $2" >>"$BLOCK_ENTRIES"
}

# block_cannot_run PAGE TEXT REASON
block_cannot_run() {
	[[ ${3-} ]] || fail "the entry '$2' of $1 gives no reason"
	block_is_run "$1" "$2"
}

# add_block_test NAME PAGE TEXT COMMAND...
add_block_test() {
	block_is_run "$2" "$3"
	add_test "$1" with_block "${@:2}"
}

## Running a block

# with_block PAGE TEXT COMMAND...: COMMAND has that block in block.sh. The folder stand-ins is first
# on its PATH, and holds sleep-until under the name sleep.
with_block() {
	need_namespaces
	print_from_manual "$1" "$2" >block.sh
	mkdir stand-ins
	ln -s "$SRCDIR/tests/harness/tools/sleep-until" stand-ins/sleep
	export PATH=$PWD/stand-ins:$PATH SLEEP_CONDITIONS=$PWD/sleep-conditions
	install -m 666 /dev/null "$SLEEP_CONDITIONS"
	"${@:3}"
	expect_equal "what no sleep has waited for" "$(<"$SLEEP_CONDITIONS")" ''
}

# stand_in FILE SCRIPT: make FILE a program that runs that line of sh.
stand_in() {
	printf '#!/bin/sh\n%s\n' "$2" >"$1"
	chmod a+rx "$1"
}

# sleep_until COMMAND: the block's next sleep of whole seconds lasts until that line of bash succeeds.
sleep_until() {
	echo "$1" >>"$SLEEP_CONDITIONS"
}

# sleep_until_listening PORT: the block's next sleep lasts until a TCP socket listens on PORT, on any
# of the test's hosts.
sleep_until_listening() {
	sleep_until "grep -Eqs '^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ 0A ' /proc/[0-9]*/net/tcp{,6}"
}

# run_block [STATUS]...: run block.sh as the process block. Its commands must succeed, except for
# one with each STATUS. tools/run-block has the details.
# shellcheck disable=SC2120 # Most blocks have no failure.
run_block() {
	run block run-block block.sh "$@"
}

# take_command PATTERN FILE: move the one command of block.sh that matches PATTERN to FILE, because
# the reader is to type it somewhere else.
take_command() {
	local joined
	joined=$(sed -e ':join' -e '/\\$/{N; s/\\\n//; b join}' block.sh)
	grep -E -- "$1" <<<"$joined" >"$2" || fail "no command of the block matches '$1'"
	expect_count 1 '' "$2"
	grep -Ev -- "$1" <<<"$joined" >block.sh || true
}
