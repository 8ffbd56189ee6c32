# shellcheck shell=bash disable=SC2016 # single quotes hold the scripts of inner shells
# softnic lab and softnic on.

# shellcheck source=tests/harness/shell/lab.sh
source "$SRCDIR/tests/harness/shell/lab.sh"

# status_of COMMAND...: print the exit status of COMMAND.
status_of() {
	local status=0
	"$@" >&2 || status=$?
	echo $status
}

# has_no_process NAME
has_no_process() {
	! grep -qsx "$1" /proc/[0-9]*/comm
}

## The hosts

hosts_are_separate() {
	# Modules such as sit and bonding add entries to every network namespace, and IPv6 may be off.
	local host look='hostname; ls /dev/shm; cd /sys/class/net; echo lo* rail*
		ip -o address show up | grep -o "inet6\? [^ ]*" | grep -vx "inet6 ::1/128"'
	touch /dev/shm/mark
	expect_equal h1 "$(sh -c "$look" | xargs)" \
		'h1 mark lo rail0 rail1 inet 127.0.0.1/8 inet 198.18.0.1/24 inet 198.18.1.1/24'
	expect_equal h3 "$(softnic on h3 "$look" | xargs)" \
		'h3 lo rail0 rail1 inet 127.0.0.1/8 inet 198.18.0.3/24 inet 198.18.1.3/24'
	for host in h1 h2 h3; do
		softnic on $host 'cat /proc/sys/kernel/random/boot_id; readlink /proc/self/ns/ipc'
	done >identities
	expect_equal "the different boot IDs and IPC namespaces" "$(sort -u identities | wc -l)" 6
	expect_equal "the names" "$(getent hosts h2 h2-0 h2-1 | cut -d ' ' -f 1 | xargs)" \
		'198.18.0.2 198.18.0.2 198.18.1.2'
	expect_equal "asking for a route outside" "$(status_of ip route get 192.0.2.1)" 2
}
add_test hosts/separate in_lab 3 2 hosts_are_separate

# share_the_users_things SUMMARY
share_the_users_things() {
	echo text >file
	expect_equal "what h2 has" "$(softnic on h2 'echo "$(id -u) $(id -g) $(pwd) $MINE $(cat file)"')" "$1"
	chmod 0 file
	expect_equal "reading a file without permission" "$(status_of softnic on h2 cat file)" 1
}

# in_folder FOLDER: the lab starts in a new FOLDER.
in_folder() {
	local user
	need_lab
	mount -t tmpfs none /dev/shm
	mount -t tmpfs none /run
	mkdir -p "$1"
	chmod -R a+rwX "$1"
	user=$("${as_user[@]}" sh -c 'echo "$(id -u) $(id -g)"')
	write_script share_the_users_things "$user $(realpath "$1") a  b text"
	run lab env -C "$1" 'MINE=a  b' softnic lab -- "$PWD/script"
	[[ -e $1/file ]] || fail "the file stayed in the lab"
}
add_test folder/spaces in_folder 'a folder'
add_test folder/dev-shm in_folder /dev/shm/work/deep
add_test folder/run in_folder /run/user/work

from_a_path_with_spaces() {
	mkdir 'my tools'
	cp -R "$STAGE"/build/{bin,lib} 'my tools'
	chmod -R a+rX 'my tools'
	PATH="$PWD/my tools/bin:$PATH" in_lab 2 1 sh -c '"$HYDRA_LAUNCHER_EXEC" h2 ibv_devices'
	expect_match softnic0 lab.out
}
add_test installed-with-spaces from_a_path_with_spaces

# /etc/hosts is a link into /run, and knows another h2. Both caching services have a socket.
with_other_name_services() {
	need_lab
	mkdir etc
	cp /etc/nsswitch.conf etc
	mount -t tmpfs none /run
	mkdir -p /run/nscd /run/systemd/resolve
	echo cached | tee /run/nscd/socket >/run/systemd/resolve/io.systemd.Resolve
	printf '127.0.0.1 localhost alias\n192.0.2.9 h2 other # a remark\n' >/run/hosts
	ln -s ../run/hosts etc/hosts
	chmod -R a+rX etc /run
	mount --bind etc /etc
	run lab softnic lab -- softnic on h2 'grep -rs cached /run/nscd /run/systemd
		for name in h2 alias other; do getent hosts $name; done; grep -c h2 /etc/hosts'
	expect_equal "the answers" "$(xargs <lab.out)" '198.18.0.2 h2 h2-0 127.0.0.1 alias 192.0.2.9 other 1'
	expect_count 2 '' /run/hosts
}
add_test name-services with_other_name_services

# root_keeps_its_access [WRAPPER]...
root_keeps_its_access() {
	need_lab
	((EUID == 0)) || skip "the tests do not run as root"
	install -m 600 -o 1234 -g 1234 /dev/null file
	# shellcheck disable=SC2034 # start reads it
	local as_user=("$@" env)
	run lab softnic lab -- softnic on h2 'echo text >file; id -u; stat -c %u:%g file'
	expect_equal "the user, the owner and the text" "$(cat lab.out file | xargs)" '0 1234:1234 text'
}
add_test root/privileged root_keeps_its_access
add_test root/in-a-container root_keeps_its_access setpriv --bounding-set=-sys_admin,-net_admin

## The devices

# ping_pong HOST DEVICE PEER-DEVICE: from h1.
ping_pong() {
	softnic on "$1" ibv_rc_pingpong -g 0 -n 10 -s 8192 -m 4096 -c -d "$3" &
	wait_until host_listens "$1" 18515
	ibv_rc_pingpong -g 0 -n 10 -s 8192 -m 4096 -c -d "$2" "$1"
	wait $!
}

# expect_rails RAIL0 RAIL1: each is 1 if h2 has received the data by that rail, and otherwise 0.
expect_rails() {
	expect_equal "the rails that were used" "$(softnic on h2 'cat /sys/class/net/rail?/statistics/rx_bytes' |
		awk '{ print ($1 > 81920) }' | xargs)" "$*"
}

one_rail() {
	ping_pong h2 "$1" softnic1
	expect_rails 0 1
}
add_test devices/second-rail in_lab 2 2 one_rail softnic1
add_test devices/across-rails in_lab 2 2 one_rail softnic0

largest_lab() {
	ping_pong h64 softnic0 softnic0
	# Any other kind of neighbour counts against a limit of 1024 for the whole machine.
	expect_equal "the neighbours" "$(ip -n h64 neighbour | awk '{ print $NF }' | uniq -c | xargs)" \
		'63 PERMANENT'
}
add_test devices/64-hosts in_lab 64 1 largest_lab

options_apply_to_all_hosts() {
	need ibv_devinfo
	export SOFTNIC_NETDEV=missing0 SOFTNIC_HOSTS=3
	need_lab
	run lab softnic lab --devices 2 --profile connectx5 --log rdma.log --verbose -- \
		softnic on h3 'cd /; softnic run --port 5000 -- ibv_devinfo -v'
	expect_count 2 'max_srq_wr:\s+32767' lab.out
	expect_count 2 'active_mtu:\s+4096' lab.out
	expect_match '^softnic: ibv_devinfo\[' rdma.log
}
add_test options options_apply_to_all_hosts

fewer_devices() {
	expect_equal "one device" "$(rails_of softnic run --devices 1 --)" rail0
	expect_equal "by the variable" "$(SOFTNIC_DEVICES=2 rails_of softnic run --)" 'rail0 rail1'
	expect_equal "more again" "$(rails_of softnic run --devices 1 -- softnic run --devices 3 --)" 'rail0 rail1 rail2'
	expect_equal "on h2" "$(rails_of softnic run --devices 1 -- softnic on h2)" rail0
	expect_equal "in a shell" "$(eval "$(softnic env --devices 2)" && rails_of env)" 'rail0 rail1'
	refused 'has only 3; start the lab with --devices 4$' run --devices 4 true
	refused 'but --netdev gives' run --devices 1 --netdev rail0,rail1 true
	softnic run --devices 1 -- softnic lab --devices 4 true
}
# rails_of WRAPPER...: print the interface of each device that WRAPPER gives.
rails_of() { "$@" find /sys/class/infiniband/ -follow -maxdepth 2 -path '*/softnic?/parent' | sort | xargs "$@" cat | xargs; }
add_test devices/fewer in_lab 2 3 fewer_devices

# outputs_in FOLDER: the lab covers FOLDER, and the log and the capture there must outlast it.
outputs_in() {
	need ibv_rc_pingpong
	need_lab
	mount -t tmpfs none "$1"
	in_lab 2 1 --verbose "--log=$1/x.log" "--pcap=$1/x.pcap" ping_pong h2 softnic0 softnic0
	expect_match '^softnic: ibv_rc_pingpong\[' "$1/x.log"
	run story softnic decode "$1/x.pcap"
	expect_match 198.18.0.2 story.out
}
add_test outputs/run outputs_in /run
add_test outputs/dev-shm outputs_in /dev/shm

hosts_share_the_limit_of_a_capture() {
	need ibv_rc_pingpong
	in_lab 2 1 --log=x.log --pcap=x.pcap --snaplen=128 --pcap-limit=8K ping_pong h2 softnic0 softnic0
	expect_count 1 'the capture ends here.*--pcap-limit allows the file 8192 bytes' x.log
	(($(stat -c %s x.pcap) <= 8192)) || fail "the capture is over its limit"
	run story softnic decode x.pcap
	expect_match 'cut by the snap length' story.out
}
add_test outputs/pcap-limit hosts_share_the_limit_of_a_capture

outputs_that_would_be_lost() {
	need_lab
	mount -t tmpfs -o mode=755 none /run
	mkdir -m 777 /run/netns
	run_to_status 125 hidden softnic lab --log /run/netns/x.log true
	expect_explanation hidden '--log: the lab cannot see /run/netns/x.log, because a lab has its own folder'
	mount -o remount,ro /run
	run_to_status 125 denied softnic lab --pcap /run/x.pcap true
	expect_explanation denied '--pcap: cannot write /run/x.pcap'
}
add_test outputs/refused outputs_that_would_be_lost

check_covers_all_hosts() {
	need_lab
	need misuse
	run_to_status 123 lab softnic lab --check -- env -i "$(command -v softnic)" on h2 misuse mapped_again
	expect_match '^softnic: --check had findings in 1 process' lab.err
	may_explain lab
}
add_test check check_covers_all_hosts

## softnic on

on_is_like_ssh() {
	expect_equal "joined words" "$(softnic on h2 printf '"<%s>"' 'a  b' "'c  d'" '$(hostname)')" '<a><b><c  d><h2>'
	expect_equal "the streams" "$(echo in | softnic on h2 'cat; echo err >&2' 2>error) $(<error)" 'in err'
	expect_equal "a script on standard input" "$(echo hostname | softnic on h2)" h2
	expect_equal "with -n" "$(echo in | softnic on -n h2 cat)" ''
	expect_equal "with options" "$(softnic on -x -o BatchMode=yes me@h2-0 -q -- hostname -s)" h2
	expect_equal "from host to host" "$(softnic on 198.18.0.2 softnic on localhost hostname)" h2
	expect_equal "in capitals" "$(softnic on H2 softnic on H1-0 softnic on LocalHost hostname)" h1
	expect_equal "a builtin's status" "$(status_of softnic on h2 exit 3)" 3
	expect_equal "a program's status" "$(status_of softnic on h2 "sh -c 'exit 4'")" 4
	expect_equal "a signal's status" "$(status_of softnic on h2 'true; kill -USR1 $$')" 138
	expect_equal "a missing program's status" "$(status_of softnic on h2 ./missing)" 127
	softnic on h2 "sh -c 'echo \$\$' >pid 2>&1" &
	wait $!
	expect_equal "the program's PID" "$(<pid)" $!
}
add_test on/like-ssh in_lab 2 1 on_is_like_ssh

one_program_has_the_pid_of_on() {
	local shell line
	mkdir bin
	cat >bin/report <<-'END'
		#!/bin/sh
		echo "$$ $A" >report
	END
	chmod +x bin/report
	for shell in /bin/sh /bin/bash; do
		while read -r line; do
			SHELL=$shell softnic on h2 "$line" </dev/null &
			wait $!
			expect_equal "the PID and the variable of $line" "$(<report)" "$! a; b"
		done <<-'END'
			A='a; b' bin/report
			B= _c1=${HOME} A="a; b" sh bin/report 'x|y' "(&)"
			A=a\;\ b PATH=bin report
			2>&1 A='a; b' > out bin/report>out
		END
		for line in 'A=1' 'A=1; true' 'A=1 cd /' 'PATH=bin cd /' "A='1' true && exit"; do
			expect_equal "what follows $line" "$(SHELL=$shell softnic on h2 "$line" 2>&1; echo $?)" 0
		done
		expect_equal "a list" "$(SHELL=$shell softnic on h2 "A=\\' echo 1; echo \\'" | tr -d '\n')" "1'"
	done
}
add_test on/one-program in_lab 2 1 one_program_has_the_pid_of_on

on_needs_nothing_inherited() {
	python3 -c 'import shutil, subprocess
subprocess.run([shutil.which("softnic"), "on", "h2", "ibv_devices"], env={}, close_fds=True, check=True)' >devices
	expect_count 2 'softnic[01]' devices
	softnic on h2 'hostname >name; true' <&- >&- 2>&-
	expect_equal "the host" "$(<name)" h2
	softnic on h2 ip link set rail0 down
	softnic on h2 ip link set rail0 up
}
add_test on/clean-environment in_lab 2 2 on_needs_nothing_inherited

kill_ends_the_program() {
	local line signal status
	for line in 'sleep 60' 'sleep 60; true' 'A=1 sleep 60 | cat' '(sleep 60; true) & wait'; do
		for signal in TERM KILL USR1 ALRM; do
			softnic on h2 "$line" &
			wait_until is_sleeping_long
			kill -$signal $!
			status=0
			wait $! || status=$?
			expect_equal "the status of '$line'" "$(kill -l $status)" $signal
			wait_until is_not_sleeping_long
		done
	done
}
is_sleeping_long() { grep -qsaP '^sleep\x0060\x00' /proc/[0-9]*/cmdline; }
is_not_sleeping_long() { ! is_sleeping_long; }
add_test on/kill in_lab 2 1 kill_ends_the_program

## The lab's life

ends_like_its_command() {
	need_lab
	cp /proc/self/mountinfo mounts
	run_to_status 42 lab softnic lab -- sh -c 'softnic on h2 "setsid sleep 60 &"; exit 42'
	expect_equal "the processes that are left" "$(grep -Ehs '^(sleep|softnic)' /proc/[0-9]*/comm)" ''
	cmp mounts /proc/self/mountinfo
	run signal python3 -c 'import subprocess
print(subprocess.run(["softnic", "lab", "sh", "-c", "kill -USR1 $$"]).returncode)'
	expect_equal "the signal" "$(<signal.out)" -10
	run_to_status 127 missing softnic lab ./missing
	expect_explanation missing 'cannot run ./missing'
}
add_test end ends_like_its_command

# passes_signals_on [OPTION]...
passes_signals_on() {
	need_lab
	start lab softnic lab "$@" -- sh -c 'trap "echo hup" HUP; trap "exit 9" TERM; echo ready
		while sleep 0.02; do :; done'
	wait_until grep -q ready lab.out
	kill -HUP "${PIDS[lab]}"
	wait_until grep -q hup lab.out
	kill -TERM "${PIDS[lab]}"
	finish lab 9
	expect_count 1 hup lab.out
}
add_test signals/plain passes_signals_on
add_test signals/check passes_signals_on --check

killed() {
	need_lab
	start lab softnic lab --check -- softnic on h2 'setsid tail -f /dev/null & echo ready; wait'
	wait_until grep -q ready lab.out
	kill -KILL "${PIDS[lab]}"
	for name in tail softnic softnic-daemon; do wait_until has_no_process $name; done
	expect_equal "the files" "$(echo ./*)" './lab.err ./lab.out ./log'
}
add_test killed killed

at_a_terminal() {
	need_lab
	need python3
	run person python3 "$SRCDIR/tests/e2e/lab_terminal.py" "$@"
	expect_count 0 'job control|process group' person.out
}
add_test terminal/bash at_a_terminal shell /bin/bash 'softnic lab'
add_test terminal/sh at_a_terminal shell /bin/sh 'softnic lab'
add_test terminal/named-shell at_a_terminal shell /bin/sh 'softnic lab -- sh'
add_test terminal/shell-of-a-script at_a_terminal shell /bin/sh "softnic lab --check -- sh -c 'sh; exit \$?'"
add_test terminal/job at_a_terminal job

# meet_the_other_lab a|b: both labs listen on the same port of the same address at once.
meet_the_other_lab() {
	softnic on h2 ibv_rc_pingpong -g 0 -n 10 &
	wait_until host_listens h2 18515
	touch "listens-$1"
	wait_until test -e listens-a -a -e listens-b
	ibv_rc_pingpong -g 0 -n 10 h2
	wait $!
}

side_by_side() {
	local name
	need_lab
	write_script meet_the_other_lab
	for name in a b; do start $name softnic lab ./script $name; done
	for name in a b; do finish $name; done
}
add_test side-by-side side_by_side

nested() {
	expect_equal "the inner host" "$(softnic on h2 softnic lab --hosts 3 softnic on h3 hostname)" h3
}
add_test nested in_lab 2 2 nested

## Refusals

# refused PATTERN ARG...: softnic refuses these arguments.
refused() {
	expect_equal "the status of '${*:2}'" "$(status_of softnic "${@:2}" 2>refusal)" 125
	expect_match "^softnic: .*$1" refusal
}

wrong_arguments() {
	local hosts
	for hosts in 0 65 2x ''; do refused 'a number from 1 to 64' lab --hosts "$hosts" true; done
	SOFTNIC_HOSTS=many refused "SOFTNIC_HOSTS is 'many'" lab true
	refused 'does not take --netdev.*--devices' lab --netdev lo true
	refused 'does not take --hosts' run --hosts 2 true
	refused 'only inside a lab' on h2 true
	refused 'needs a host' on
}
add_test refused/arguments wrong_arguments

wrong_arguments_inside() {
	local host
	for host in h0 h4 h02 h4-0 switch ''; do
		refused "no host '$host'; its hosts are h1 to h3" on "$host" true
	done
	refused "'h2-1' names no rail of h2, whose last rail is h2-0; .* h1 to h3$" on h2-1 true
	refused 'does not take -L' on -L 1:h2:1 h2 true
	cd /dev/shm || exit
	refused 'each host has its own /dev/shm' lab true
}
add_test refused/inside in_lab 3 1 wrong_arguments_inside

# is_refused STEP: the message and the doctor name the STEP that failed, and give the cures.
is_refused() {
	local file
	run_to_status 125 lab softnic lab -- touch ran
	expect_explanation lab "$1"
	run doctor softnic doctor
	expect_match "^warn +lab .*$1" doctor.out
	for file in lab.err doctor.out; do
		expect_match 'Ubuntu 24.04.*sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0' $file
		expect_match 'docker run.* seccomp=unconfined .* apparmor=unconfined .* systempaths=unconfined' $file
		expect_match 'softnic run --devices N .*needs no namespace$' $file
	done
	[[ ! -e ran ]] || fail "the command was run"
}

# under_filter docker|apparmor COMMAND...
under_filter() {
	need_lab
	as_user+=(no-namespaces "$1")
	"${@:2}"
}
add_test refused/docker under_filter docker is_refused 'create one: Operation not permitted'
add_test refused/apparmor under_filter apparmor is_refused 'change its mounts: Permission denied'

# with_masked_file FILE COMMAND...: as Docker masks parts of /proc and /sys.
with_masked_file() {
	need_lab
	mount --bind /dev/null "$1"
	"${@:2}"
}
add_test refused/masked-proc with_masked_file /proc/uptime is_refused 'mount /proc'
add_test refused/masked-sys with_masked_file /sys/kernel/uevent_seqnum is_refused 'mount /sys'

with_no_namespaces_left() {
	need_lab
	as_user+=(unshare --map-current-user --keep-caps sh -c
		'echo 0 >/proc/sys/user/max_user_namespaces && exec setpriv --inh-caps=-all "$@"' -)
	"$@"
}
add_test refused/sysctl with_no_namespaces_left is_refused 'sysctl -w user.max_user_namespaces='

# ip_fails PATTERN ERROR CURE: ip fails with ERROR at the first command that matches PATTERN.
ip_fails() {
	need_lab
	mkdir bin
	cat >bin/ip <<-END
		#!/bin/sh
		PATH=${PATH@Q}
		batch=\$(cat)
		line=\$(echo "\$batch" | grep -n -m1 '$1') || { echo "\$batch" | ip "\$@"; exit; }
		printf '%s\\n' '$2' "Command failed -:\${line%%:*}" >&2
		exit 1
	END
	chmod -R a+rx bin
	PATH=$PWD/bin:$PATH run_to_status 125 lab softnic lab --devices 2 true
	expect_explanation lab "$1.*: ${2%.}$3\$"
	PATH=$PWD/bin:$PATH run doctor softnic doctor
	expect_match "^warn +lab .*$1.*: ${2%.}$3\$" doctor.out
}
add_test refused/ip/module ip_fails 'type veth' 'Error: Unknown device type.' '; .*modprobe -a bridge veth. loads'
add_test refused/ip/policy-routing ip_fails 'rule add' 'RTNETLINK answers: Operation not supported' \
	'; .*needs a kernel with policy routing.*'
add_test refused/ip/other ip_fails 'link add' 'RTNETLINK answers: Cannot allocate memory' ''

with_busybox() {
	need_lab
	need busybox
	mkdir -m 755 bin
	ln -s "$(command -v busybox)" bin/ip
	PATH=$PWD/bin:$PATH run_to_status 125 lab softnic lab true
	expect_explanation lab 'BusyBox .*; a lab needs the ip of iproute2'
}
add_test refused/ip/busybox with_busybox

# Docker keeps /sys read-only even where it masks nothing.
with_read_only_sys() {
	need_lab
	mount -t sysfs -o ro none /sys
	run doctor softnic doctor
	expect_match '^ok +lab ' doctor.out
}
add_test read-only-sys with_read_only_sys

## MPI

open_mpi() {
	need mpirun mpi-check
	in_lab 3 2 mpi_across_rails "${OPEN_MPI_ON_THREE_HOSTS[@]}" "$@" mpi-check
}
add_test open-mpi/ucx open_mpi "${OPEN_MPI_OVER_UCX[@]}"
add_test open-mpi/provider with_part libfabric open_mpi "${OPEN_MPI_OVER_PROVIDER[@]}"

# The hosts share /tmp and their names with those of any other lab.
sessions_are_private() {
	need mpirun
	mkdir -m 777 shared
	TMPDIR=$PWD/shared in_lab 2 1 mpirun --host h1,h2 sh -c 'hostname; ls -A shared'
	expect_equal "the hosts and the shared files" "$(sort lab.out | xargs)" 'h1 h2'
}
add_test open-mpi/sessions sessions_are_private

launches_inside_a_batch_job() {
	need mpirun
	in_batch_jobs in_lab 2 1 mpirun --host h1,h2 hostname
	expect_equal "the hosts" "$(sort lab.out | xargs)" 'h1 h2'
}
add_test open-mpi/batch-job launches_inside_a_batch_job

keeps_the_users_variables() {
	export OMPI_MCA_plm_rsh_agent=mine HYDRA_LAUNCHER_EXEC=mine OMPI_MCA_mpi_yield_when_idle=0
	in_lab 2 1 softnic on h2 env
	expect_equal "the variables" "$(grep -E '_agent=|^HYDRA|_yield' lab.out | sort | xargs)" \
		'HYDRA_LAUNCHER_EXEC=mine OMPI_MCA_mpi_yield_when_idle=0 OMPI_MCA_plm_rsh_agent=mine'
}
add_test launcher-variables keeps_the_users_variables

starts_ranks_without_threads() {
	in_lab 2 1 softnic on h2 printenv PRTE_MCA_odls_base_max_threads
	expect_equal "the number of threads" "$(<lab.out)" 0
}
add_test open-mpi/no-launch-threads starts_ranks_without_threads
