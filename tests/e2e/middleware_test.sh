# shellcheck shell=bash
# libfabric, UCX and Open MPI, with flags of their own, and the variables of --middleware.

# shellcheck source=tests/harness/shell/counters.sh
source "$SRCDIR/tests/harness/shell/counters.sh"
# shellcheck source=tests/harness/shell/lab.sh
source "$SRCDIR/tests/harness/shell/lab.sh"
# shellcheck source=tests/harness/shell/mpirun.sh
source "$SRCDIR/tests/harness/shell/mpirun.sh"

# No --netdev, and both ends here, on a host that has an Ethernet address.
on_one_host() {
	make_peer
	enter_peer=()
	"$@"
}

# over_rdma BYTES COMMAND...: middleware falls back to TCP without a word, so this host's port must
# have carried the payload.
over_rdma() {
	local words
	hold_device
	expect_equal "the count at the start" "$(counter counters/port_xmit_packets)" 0
	"${@:2}"
	expect_counted counters/port_xmit_packets 1
	expect_counted counters/port_rcv_packets 1
	words=$(($(counter counters/port_xmit_data) + $(counter counters/port_rcv_data)))
	((words * 4 >= $1)) || fail "the port carried $((words * 4)) bytes, of at least $1"
}

# add_middleware NAME BYTES COMMAND...
add_middleware() {
	add_test "$1/one-host" on_one_host over_rdma "${@:2}"
	add_test "$1/two-hosts" on_veth over_rdma "${@:2}"
}

# fabric ENDPOINT BYTES
fabric() {
	need fi_pingpong
	TCP_PORT=47592 pair fi_pingpong -p verbs -e "$1" -c -I 50 -S "$2"
	expect_match '^[0-9]+k? +50 +=50 ' client.out
}
add_middleware libfabric/msg $((100 * 65536)) fabric msg 65536
add_middleware libfabric/rdm $((100 * 262144)) fabric rdm 262144
add_middleware libfabric/dgram $((100 * 512)) fabric dgram 512

# UCX's strong fence works on Mellanox devices only. UCX 1.13 has none, and warns about the variable.
WEAK_FENCE=(UCX_FENCE_MODE=weak UCX_WARN_UNUSED_ENV_VARS=n)

# ucx TEST BYTES. A ucx_perftest that was built with MPI wants mpirun unless its input is a terminal.
ucx() {
	need ucx_perftest
	TCP_PORT=13337 pair sh -c 'exec "$@" </dev/ptmx' - \
		env UCX_TLS=rc_verbs,ud_verbs "${WEAK_FENCE[@]}" ucx_perftest -t "$1" -s "$2" -n 50 -w 2
	expect_match '^Final: +50 ' client.out
	expect_equal "UCX's complaints" "$(grep -Eh 'UCX +(WARN|ERROR)' ./*.out ./*.err)" ''
}
add_middleware ucx/tag_lat $((100 * 512)) ucx tag_lat 512
add_middleware ucx/tag_bw $((50 * 65536)) ucx tag_bw 65536
add_middleware ucx/put $((50 * 65536)) ucx ucp_put_bw 65536
add_middleware ucx/get $((50 * 65536)) ucx ucp_get 65536

mpi() {
	local hosts=(--host "localhost:4") prefix=()
	need mpirun mpi-check
	if ((${#enter_peer[@]})); then
		need strace
		start_remote_shell
		prefix=("${WITHOUT_SETPGID_RACE[@]}")
		hosts=(--host "$HOSTNAME:2,198.51.100.2:2" --mca plm_rsh_agent "$PWD/remote-shell")
	fi
	run job "${prefix[@]}" mpirun -n 4 "${hosts[@]}" --bind-to none --mca mpi_yield_when_idle 1 \
		--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca osc ucx \
		-x UCX_TLS=rc_verbs,ud_verbs,self -x "${WEAK_FENCE[0]}" -x "${WEAK_FENCE[1]}" \
		softnic run "${OPTIONS[@]}" -- mpi-check
	expect_equal "the job's output" "$(cat job.out job.err)" \
		"$(printf '%s: ok on 4 ranks\n' point-to-point collectives one-sided atomics)"
}
# Two ranks have their right neighbour on the other host, and send, put and get 1 MiB each.
add_middleware open-mpi $((6 << 20)) mpi

## --middleware. tests/interop/middleware_test.sh and lab_test.sh run MPI with it.

# shellcheck disable=SC2016 # for the inner shells
SHOW='echo "${OMPI_MCA_pml-unset} ${OMPI_MCA_mtl-unset} ${FI_PROVIDER-unset} ${UCX_TLS-unset}"'

# expect_variables WANTED COMMAND...: a shell behind COMMAND has those values of the four variables.
expect_variables() {
	local name=variables$((++shown))
	run "$name" "${@:2}" sh -c "$SHOW"
	expect_equal "the variables" "$(<"$name.out")" "$1"
}

option_sets_variables() {
	local shown=0 ucx=(softnic run --middleware ucx --) ours=(softnic run --middleware softnic --)
	expect_variables 'unset unset unset unset' softnic run --
	expect_variables 'ucx unset verbs ^sm,tcp' "${ucx[@]}"
	expect_variables 'cm ofi verbs ^sm,tcp' env SOFTNIC_MIDDLEWARE=verbs softnic run --
	expect_variables 'ucx unset verbs ^sm,tcp' "${ours[@]}" "${ucx[@]}"
	expect_variables '^ucx ofi softnic ^sm,tcp' "${ours[@]}" softnic run --
	expect_variables 'unset unset unset unset' "${ours[@]}" softnic run --middleware none --
	run_to_status 125 wrong softnic run --middleware mpi -- true
	expect_explanation wrong "--middleware is 'mpi'; it must be ucx, verbs, softnic or none"
}
add_test option/replaces-its-own with_part libfabric option_sets_variables

option_keeps_the_users_variables() {
	local shown=0 ucx=(softnic run --middleware ucx --) ours=(softnic run --middleware softnic --)
	expect_variables 'ob1 ofi softnic ' env OMPI_MCA_pml=ob1 UCX_TLS= "${ours[@]}"
	# The user's value equals that of the outer option, or is set between the two options.
	expect_variables 'ucx ofi softnic ^sm,tcp' env OMPI_MCA_pml=ucx "${ucx[@]}" "${ours[@]}"
	expect_variables '^ucx ofi tcp ^sm,tcp' "${ucx[@]}" env FI_PROVIDER=tcp "${ours[@]}"
	expect_variables '^ucx ofi unset ^sm,tcp' env I_MPI_OFI_PROVIDER=tcp "${ours[@]}"
}
add_test option/keeps-the-users with_part libfabric option_keeps_the_users_variables

# shellcheck disable=SC2016 # for the inner shell
option_in_a_shell() {
	local shown=0 shell=(sh -c 'for name in $0; do eval "$(softnic env --middleware $name)"; done; "$@"')
	expect_variables '^ucx ofi softnic ^sm,tcp' "${shell[@]}" softnic
	expect_variables 'ucx unset verbs ^sm,tcp' "${shell[@]}" 'softnic ucx'
	expect_variables 'unset unset unset rc' env UCX_TLS=rc "${shell[@]}" 'ucx verbs none'
	run plain softnic env
	expect_count 0 'MIDDLEWARE|unset|MCA' plain.out
}
add_test option/env with_part libfabric option_in_a_shell

# shellcheck disable=SC2016 # for the inner shells
option_in_a_lab() {
	need_lab
	run lab softnic lab --middleware softnic -- sh -ec '
		env -i "$(command -v softnic)" on h2 "$0"
		softnic run --middleware ucx -- softnic on h2 "$0"
		softnic run --middleware none -- softnic on h2 "$0; printenv OMPI_MCA_mpi_yield_when_idle"' "$SHOW"
	expect_equal "the variables" "$(<lab.out)" \
		"$(printf '%s\n' '^ucx ofi softnic ^sm,tcp' 'ucx unset verbs ^sm,tcp' 'unset unset unset unset' 1)"
}
add_test option/lab with_part libfabric option_in_a_lab

# shellcheck disable=SC2016 # for the inner shell
option_yields_to_a_choice_of_pml() {
	local ucx=(softnic run --middleware ucx --) show='echo "${OMPI_MCA_btl-unset}"'
	run plain "${ucx[@]}" "${ucx[@]}" sh -c "$show"
	run variable env OMPI_MCA_pml=ob1 "${ucx[@]}" sh -c "$show"
	run flag "${ucx[@]}" sh -c "$show" --mca pml ob1
	run line "${ucx[@]}" sh -c ": mpirun -mca pml ob1; $show"
	run own env OMPI_MCA_btl=self "${ucx[@]}" sh -c "$show" --mca pml ob1
	expect_equal OMPI_MCA_btl "$(cat {plain,variable,flag,line,own}.out | xargs)" 'self unset unset unset self'
}
add_test option/own-pml option_yields_to_a_choice_of_pml

option_warns_on_efa() {
	local name
	for name in ucx verbs; do
		run $name softnic run --profile efa --middleware $name -- true
		expect_explanation $name 'which an EFA profile lacks.*use --middleware softnic$'
	done
	run quiet softnic run --profile efa --middleware ucx --quiet -- true
}
add_test option/efa option_warns_on_efa

device_ignores_the_commands_variables() {
	need ibv_devices
	run program softnic run -- env SOFTNIC_{MIDDLEWARE,SUMMARY,REQUIRE_RDMA}=foo ibv_devices
	expect_match softnic0 program.out
}
add_test option/wrong-variable device_ignores_the_commands_variables

## libfabric loads what it would load without softnic, and our provider once.

# Each library in the folder providers says when it is loaded.
with_providers() {
	local name
	need_part libfabric
	need fi_info cc
	mkdir providers
	for name in libpsm3-fi.so libwifi.so; do
		cc -shared -fPIC -o providers/$name -x c - <<-C
			#include <stdio.h>
			__attribute__((constructor)) static void announce(void) { puts("loaded $name"); }
		C
	done
	"$@"
}

# expect_loaded LIBRARIES COMMAND...: COMMAND is a fi_info -l, and loads exactly these libraries.
expect_loaded() {
	run info "${@:2}"
	expect_equal "the loaded libraries" "$(sed -n 's/^loaded //p' info.out | sort -u | xargs)" "$1"
	expect_count 1 '^softnic:$' info.out
}
add_test libfabric/library-path with_providers \
	expect_loaded libpsm3-fi.so env LD_LIBRARY_PATH=providers softnic run -- fi_info -l
add_test libfabric/empty-path with_providers \
	expect_loaded libpsm3-fi.so env LD_LIBRARY_PATH=providers FI_PROVIDER_PATH= softnic run -- fi_info -l
add_test libfabric/only-an-order with_providers expect_loaded '' env FI_PROVIDER_PATH=@ softnic run -- fi_info -l
add_test libfabric/users-path with_providers \
	expect_loaded 'libpsm3-fi.so libwifi.so' env FI_PROVIDER_PATH=providers softnic run -- fi_info -l
# shellcheck disable=SC2016 # for the inner shell
add_test libfabric/scripts-default with_providers expect_loaded 'libpsm3-fi.so libwifi.so' \
	softnic run -- sh -c 'export FI_PROVIDER_PATH=${FI_PROVIDER_PATH:-providers}; fi_info -l'

finds_providers_in_the_linkers_cache() {
	need_namespaces
	/sbin/ldconfig -X -i -C cache "$PWD/providers"
	mount --bind cache /etc/ld.so.cache
	expect_loaded libpsm3-fi.so softnic run -- fi_info -l
}
add_test libfabric/linkers-cache with_providers finds_providers_in_the_linkers_cache
