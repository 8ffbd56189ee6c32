# shellcheck shell=bash
# softnic link and softnic fault, outside a lab and without any privilege. No step waits between a
# command and the check of its effect.

# shellcheck source=tests/harness/shell/steps.sh
source "$SRCDIR/tests/harness/shell/steps.sh"

# control NAME ARGUMENT...: run softnic as the process NAME.
control() {
	need_namespaces
	run "$1" softnic "${@:2}"
}

# expect_rows NAME ROW...: fail unless NAME listed these rules. Runs of blanks count as one.
expect_rows() {
	expect_equal "the rules" "$(sed -E '1d; s/ +/ /g; s/^ //' "$1.out")" "$(printf '%s\n' "${@:2}")"
}

has_no_daemon() {
	[[ ! $(daemons) ]]
}

is_stopped() {
	grep -q '^State:.T' "/proc/${PIDS[$1]}/status"
}

a_cable_is_pulled_and_plugged() {
	OPTIONS+=(--devices 2)
	steps '!softnic link softnic1 down' events states write=00 write=01 write=10 \
		'!softnic link softnic1 down' events '!softnic link softnic1 up' events write=01 \
		'!cat /sys/class/infiniband/softnic1/ports/1/counters/link_downed'
	expect_lines steps 'events: 1:PORT_ERR' 'states: ACTIVE DOWN' 'write: success' 'write: lost' \
		'write: lost' events: 'events: 1:PORT_ACTIVE' 'write: success' 1
	expect_match "^softnic: softnic0: .*RETRY_EXC_ERR.* injected: softnic link has taken the peer's port" steps.err
	expect_match '^softnic: softnic1: .*RETRY_EXC_ERR.* injected: softnic link has taken the port' steps.err
	expect_count 2 '^softnic: softnic1: softnic link: the port ' steps.err
}
add_test_per_link link a_cable_is_pulled_and_plugged

# The daemon frees its port a second after the last device, and would end a second later.
the_controls_wait_for_later_programs() {
	control pull link softnic0 down
	control set fault drop,device=softnic1
	sleep 2.5
	control list fault
	expect_rows list '- all softnic link softnic0 down' '0 all drop,device=softnic1'
	run sysfs softnic run -- cat /sys/class/infiniband/softnic0/ports/1/state
	expect_lines sysfs '1: DOWN'
	OPTIONS+=(--devices 3 --port 5000)
	steps states events write=11 write=22 '!softnic link softnic0 up' events
	expect_lines steps 'states: DOWN ACTIVE ACTIVE' events: 'write: lost' 'write: success' \
		'events: 0:PORT_ACTIVE'
	expect_match "starts with the injected faults 'drop,device=softnic1'" steps.err
	control clear fault none
	wait_until has_no_daemon
}
add_test later-programs the_controls_wait_for_later_programs

a_stopped_process_misses_nothing() {
	need_namespaces
	start steps softnic run -- port-steps stop write=00 events
	wait_until is_stopped steps
	control pull link softnic0 down
	control plug link softnic0 up
	control set fault drop
	control exempt fault --pid $$ none
	control list fault
	expect_rows list '0 all drop' "- PID $$ none"
	control again fault drop
	kill -CONT "${PIDS[steps]}"
	finish steps
	may_explain steps
	expect_lines steps 'write: lost' 'events: 0:PORT_ERR 0:PORT_ACTIVE'
}
add_test stopped a_stopped_process_misses_nothing

a_stopped_process_loses_its_device() {
	need ibv_asyncwatch
	need_namespaces
	local device
	for device in 0 1; do
		start watch$device softnic run --devices 2 -- stdbuf -oL ibv_asyncwatch -d softnic$device
		wait_until grep -q 'async event FD' watch$device.out
		kill -STOP "${PIDS[watch$device]}"
		wait_until is_stopped watch$device
	done
	control set fault device-fatal,device=softnic1 device-removal,after=10min
	control clear fault none
	kill -CONT "${PIDS[watch0]}" "${PIDS[watch1]}"
	wait_until grep -q IBV_EVENT_DEVICE_FATAL watch1.out
	control pull link softnic0 down
	wait_until grep -q IBV_EVENT_PORT_ERR watch0.out
	expect_count 0 DEVICE_FATAL watch0.out
	may_explain watch0 watch1
}
add_test stopped-loss a_stopped_process_loses_its_device

has_established() {
	# shellcheck disable=SC2154 # from lib.sh
	(($("${as_user[@]}" softnic status | grep -c ESTABLISHED) == $1))
}

# kills_behind RULE: the first client is cut off from the killed server, and the second is not.
kills_behind() {
	need rping
	need_namespaces
	local client
	OPTIONS+=(--devices 3 --quiet)
	start server softnic run "${OPTIONS[@]}" -- rping -s -P
	wait_until sh -c "${as_user[*]} softnic status | grep -q LISTENING"
	for client in 2 3; do
		start client$client softnic run "${OPTIONS[@]}" --fault delay=1min,opcode=request -- rping -c -a 127.0.0.$client
		# rping's server mixes up two requests that arrive together.
		wait_until has_established $((2 * (client - 1)))
	done
	control set fault --pid "${PIDS[server]}" "$1"
	kill -KILL "${PIDS[server]}"
	wait_until grep -q 'DISCONNECT EVENT' client3.err
	expect_count 0 'DISCONNECT EVENT' client2.err
	has_established 1
}
add_test killed-behind/drop kills_behind drop,peer=127.0.0.2
add_test killed-behind/port-down kills_behind port-down,device=softnic1

rules_are_set_listed_and_cleared() {
	OPTIONS+=(--devices 2)
	steps '!softnic fault drop,peer=127.0.0.2,opcode=write "delay=1us, nth=9"' write=01 write=10 \
		write=00 '!softnic fault >list.out' '!softnic fault none' write=01 '!softnic fault'
	expect_lines steps 'write: lost' 'write: success' 'write: success' 'write: success' \
		'No fault rules are set.'
	expect_rows list '1 all drop,peer=127.0.0.2,opcode=write' '0 all delay=1us, nth=9'
	expect_explanation steps 'softnic fault has cost this device 1 packet, .* injected'
}
add_test_per_link rules rules_are_set_listed_and_cleared

an_inbound_rule_names_the_sender() {
	OPTIONS+=(--devices 3)
	steps '!softnic fault drop,dir=in,device=softnic2,peer=127.0.0.1+::1' write=02 write=12 write=01
	expect_lines steps 'write: lost' 'write: success' 'write: success'
	expect_explanation steps "softnic fault has rules on the peer's host"
}
add_test inbound an_inbound_rule_names_the_sender

a_time_counts_from_the_command() {
	steps '!softnic fault port-down,for=1min' events '!softnic fault port-down,for=1ns' events \
		'!softnic fault port-down,after=1min' states
	expect_lines steps 'events: 0:PORT_ERR' 'events: 0:PORT_ACTIVE' 'states: ACTIVE'
	control set fault port-down,for=1us device-fatal,for=1us
	run later softnic run --quiet -- port-steps states
	expect_lines later 'states: ACTIVE'
	control list fault
	expect_rows list '0 all port-down,for=1us' '0 all device-fatal,for=1us'
}
add_test times a_time_counts_from_the_command

# The command replaces the rules of --fault that were given before it, and adds to later ones.
the_later_rules_win() {
	OPTIONS+=(--fault drop)
	steps write=00 '!softnic fault >list.out' '!softnic fault none' write=00 '!port-steps write=00' \
		'!softnic run --fault drop -- port-steps write=00' '!SOFTNIC_FAULT=corrupt port-steps write=00' \
		'!softnic fault drop,device=softnic0' \
		'!softnic run --devices 3 --fault drop,device=softnic1 -- port-steps write=00 write=11 write=22'
	expect_lines steps 'write: lost' 'write: success' 'write: success' 'write: lost' 'write: lost' \
		'write: lost' 'write: lost' 'write: success'
	expect_rows list "1 port-steps[${PIDS[steps]}] --fault drop"
}
add_test with-option the_later_rules_win

a_pid_stands_for_its_descendants() {
	need_namespaces
	start chosen softnic run -- sh -c 'port-steps stop write=00; port-steps write=00'
	start other softnic run -- port-steps stop write=00
	wait_until is_stopped other
	wait_until grep -qs . "/proc/${PIDS[chosen]}/task/${PIDS[chosen]}/children"
	PIDS["child"]=$(xargs <"/proc/${PIDS[chosen]}/task/${PIDS[chosen]}/children")
	wait_until is_stopped child
	control set fault --pid "${PIDS[chosen]}" drop
	control unrelated fault --pid "${PIDS[other]}"
	kill -CONT "${PIDS[child]}" "${PIDS[other]}"
	finish chosen
	finish other
	may_explain chosen
	control list fault
	expect_lines chosen 'write: lost' 'write: lost'
	expect_lines other 'write: success'
	expect_lines unrelated 'No fault rules are set.'
	expect_rows list "2 PID ${PIDS[chosen]} drop"
}
add_test pid a_pid_stands_for_its_descendants

# cat has no device open, so it reads DOWN only from a new daemon that has taken the controls over.
the_controls_outlive_a_killed_daemon() {
	need_namespaces
	start steps softnic run -- port-steps '!softnic link softnic0 down' stop \
		'!until cat /sys/class/infiniband/softnic0/ports/1/state | grep -q DOWN; do sleep 0.02; done' \
		'!softnic link softnic0 up' events
	wait_until is_stopped steps
	kill -KILL "$(daemons)"
	wait_until has_no_daemon
	kill -CONT "${PIDS[steps]}"
	finish steps
	may_explain steps
	expect_lines steps 'events: 0:PORT_ERR 0:PORT_ACTIVE'
}
add_test killed-daemon the_controls_outlive_a_killed_daemon

# refused PATTERN ARGUMENT...
refused() {
	local name=refusal${#PIDS[@]}
	run_to_status 125 "$name" softnic "${@:2}"
	expect_explanation "$name" "$1"
}

mistakes_are_refused_and_change_nothing() {
	control set fault delay=1ms
	refused 'the form is softnic link \[HOST:\]DEVICE down\|up' link softnic0
	refused 'the form is' link softnic0 off
	refused "no device 'mlx5_0'; devices are named softnic0 to softnic7" link mlx5_0 down
	refused "no host 'h2', because this is not a lab" link h2:softnic0 down
	refused 'no softnic2; the devices are softnic0 to softnic1' run --devices 2 -- softnic link softnic2 down
	refused 'no softnic1; the only device is softnic0' run -- softnic fault drop,device=softnic1
	refused 'no softnic1; the only device is softnic0' run --fault drop,device=softnic1 -- true
	refused "the rule is 'loss=2%'; it must be one of drop" fault drop=1% loss=2%
	refused "the rule is ''; it must be none, or" fault ''
	refused 'whose peer is an IPv4 or IPv6 address' fault drop,peer=h2
	refused 'at most 16 rules' fault drop,nth={1..17}
	refused "no host 'h2', because this is not a lab" fault --host h2 drop
	refused 'there is no process 99999' fault --pid 99999 drop
	refused 'must be the number of a process' fault --pid me drop
	refused 'the form is softnic fault' fault --device softnic0 drop
	control list fault
	expect_rows list '0 all delay=1ms'
}
add_test refused mistakes_are_refused_and_change_nothing
