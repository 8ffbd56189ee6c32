# shellcheck shell=bash disable=SC2016 # single quotes hold the scripts of inner shells
# The softnic command.

has_no_privilege() {
	run status softnic run -- cat /proc/self/status
	expect_match '^Uid:\s+[1-9]' status.out
	expect_count 3 '^Cap(Prm|Eff|Amb):\s+0+$' status.out
}
add_test has-no-privilege has_no_privilege

add_test status/passes-through run_to_status 42 program softnic run -- sh -c 'exit 42'
add_test status/signal run_to_status 143 program softnic run -- sh -c 'kill $$'

cannot_run() {
	touch not-executable
	run_to_status "$1" program softnic run -- "$2"
	expect_explanation program "cannot run $2: $3"
}
add_test status/126 cannot_run 126 ./not-executable 'Permission denied'
add_test status/127 cannot_run 127 ./missing 'No such file'

keeps_what_is_no_capture() {
	echo precious >program
	run_to_status 125 forgetful softnic run --pcap ./program argument
	expect_explanation forgetful 'exists and is not a capture'
	expect_equal "the file" "$(<program)" precious
}
add_test pcap-keeps-other-files keeps_what_is_no_capture

runs_a_program_built_with_asan() {
	need cc
	cc -fsanitize=address -o sanitized -x c - -libverbs <<-'C'
		#include <infiniband/verbs.h>
		struct ibv_device **list;
		struct ibv_mr *mr; /* still reachable at exit, so nothing has leaked */
		int main(void)
		{
			list = ibv_get_device_list(0);
			mr = ibv_reg_mr(ibv_alloc_pd(ibv_open_device(*list)), &list, 8, 0);
			return !mr;
		}
	C
	run program softnic run --verbose -- ./sanitized
	may_explain program
	expect_match 'QP numbers from' program.err
}
add_test asan runs_a_program_built_with_asan

runs_under_valgrind() {
	need valgrind ibv_rc_pingpong
	pair valgrind -q --tool=none ibv_rc_pingpong -g 0 -n 10 -e
}
add_test_per_io valgrind runs_under_valgrind

arguments_are_the_programs() {
	run program softnic run printf '<%s>' --port 'a b' '' --
	expect_equal "the output" "$(<program.out)" '<--port><a b><><-->'
}
add_test arguments arguments_are_the_programs

help_and_version() {
	run help softnic --help
	expect_match '^    run +run a program' help.out
	softnic help | cmp - help.out
	softnic -h | cmp - help.out
	run version softnic --version
	expect_match '^softnic [0-9]+\.[0-9]+' version.out
	run_to_status 125 bare softnic
	cmp help.out bare.err
}
add_test help help_and_version

every_subcommand_has_help() {
	local name names
	names=$(softnic --help | grep -oP '^    \K[a-z]+')
	expect_match '^run env lab on link fault status decode doctor demo exercise' <(xargs <<<"$names")
	for name in $names; do
		run "$name" softnic "$name" --help
		expect_count 0 '' "$name.err"
		expect_match "softnic $name " <(head -n 1 "$name.out")
		softnic "$name" -h | cmp - "$name.out"
		softnic help "$name" | cmp - "$name.out"
		[[ $name != decode ]] || continue
		expect_match "^    .*softnic $name" <(grep -A 1 '^Example' "$name.out")
		expect_count 0 '.{81}' "$name.out"
	done
	run_to_status 125 unknown softnic help frobnicate
	expect_explanation unknown "no subcommand 'frobnicate'"
}
add_test help/every-subcommand every_subcommand_has_help

options_in_help() {
	softnic "$1" --help | grep -oP '^    --\K[a-z-]+' | sort
}

# differs_from_run SUBCOMMAND WANTED: the options that it lacks (<) and adds (>).
differs_from_run() {
	expect_equal "the options of $1" \
		"$({ diff <(options_in_help run) <(options_in_help "$1") || true; } | grep '^[<>]' | xargs)" "$2"
}

help_lists_only_own_options() {
	expect_equal "the options of link" "$(options_in_help link)" ''
	expect_equal "the options of fault" "$(options_in_help fault | xargs)" 'host pid'
	expect_equal "the options of status" "$(options_in_help status)" json
	expect_equal "the options of doctor" "$(options_in_help doctor | xargs)" 'devices io link netdev port'
	differs_from_run env '< require-rdma < summary'
	differs_from_run lab '> hosts < netdev'
	differs_from_run demo '> list < require-rdma < summary'
}
add_test help/own-options help_lists_only_own_options

help_after_the_command_is_the_commands() {
	run program softnic run printf '<%s>' --help -h
	expect_equal "the output of run" "$(<program.out)" '<--help><-h>'
	run lab softnic lab softnic on h2 printf %s, --help -h
	expect_equal "the output of lab and on" "$(<lab.out)" '--help,-h,'
}
add_test help/after-command help_after_the_command_is_the_commands

# env_from FOLDER: with softnic, and its log, in that folder.
env_from() {
	need ibv_devices
	mkdir -m 777 "$1"
	cp -R "$STAGE"/build/{bin,lib} "$1"
	chmod -R a+rX "$1"
	run shell sh -ec 'eval "$("$1/bin/softnic" env --port 5000 --log "$1/log")"
		cd /; ibv_devices; printenv SOFTNIC_PORT SOFTNIC_LOG' sh "$1"
	expect_match '^\s+softnic0\s' shell.out
	expect_equal "the variables" "$(tail -n 2 shell.out)" "5000"$'\n'"$(pwd -P)/$1/log"
	expect_count 0 '' shell.err
}
add_test env/plain env_from plain
add_test env/space env_from 'with space'
add_test env/quotes env_from "it's\"quoted\""

keeps_the_users_preload() {
	run program env LD_PRELOAD=libm.so.6 softnic run -- softnic run -- \
		sh -c 'printenv LD_PRELOAD; cat /proc/$$/maps; ibv_devices'
	expect_match '^libm.so.6:[^:]*/libsoftnic-preload.so$' program.out
	expect_match ' r-xp .*/libm[.-]' program.out
	expect_match '^\s+softnic0\s' program.out
}
add_test keeps-preload keeps_the_users_preload

# misuse NAME [OPTION]...: ask for a CQ far beyond the device's limit.
misuse() {
	run_to_status 1 "$1" softnic run "${@:2}" -- ibv_rc_pingpong -g 0 -r 100000000
}

quiet() {
	misuse plain
	expect_explanation plain '100000001'
	misuse quiet --quiet
}
add_test quiet quiet

log() {
	misuse first --log log.txt
	misuse second --log log.txt
	expect_count 2 '^softnic: ibv_rc_pingpong\[[0-9]+\]: .*100000001' log.txt
}
add_test log log

verbose() {
	CLIENT_OPTIONS+=(--verbose)
	pair ibv_ud_pingpong -g 0 -n 10 -s 64
	expect_match "^softnic: .* through .*$1" client.err
	expect_match '^softnic: counters: sent_packets=10 .*received_packets=10 ' client.err
	may_explain client
}
for io in "${BACK_ENDS[@]}"; do add_test "verbose/$io" with_io "$io" verbose "$io"; done

netdev_auto() {
	make_peer
	OPTIONS+=(--netdev auto --port 5000)
	compare -s 4K --only send,ud
}
add_test netdev-auto netdev_auto

# demo SOFTNIC
demo() {
	local opcode
	run demo "$1" demo "${OPTIONS[@]}"
	expect_match 'found the greeting, the 2500 bytes and a counter of 42' demo.out
	for opcode in SEND_ONLY WRITE_LAST READ_REQUEST READ_RESPONSE_LAST FETCH_ADD ATOMIC_ACK; do
		expect_match " RC_$opcode " demo.out
	done
}
add_test_per_io demo demo softnic

installed() {
	make -s -C "$BUILD" -o Makefile install prefix="$PWD/prefix"
	run program prefix/bin/softnic run -- printenv LD_PRELOAD
	expect_equal LD_PRELOAD "$(<program.out)" "$(pwd -P)/prefix/lib/softnic/libsoftnic-preload.so"
	demo prefix/bin/softnic
}
add_test install installed
