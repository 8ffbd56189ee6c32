# shellcheck shell=bash
# The recipes of docs/applications.md for Debian's packages. Each checks its own data.

# shellcheck source=tests/harness/shell/lab.sh
source "$SRCDIR/tests/harness/shell/lab.sh"

# run_recipe SIZE: recipe.sh succeeds and moves at least SIZE. Lost packets, if any, were resent.
# shellcheck disable=SC2153 # OPTIONS is from lib.sh
run_recipe() {
	need_lab
	run lab softnic lab --hosts 3 --summary --require-rdma "$1" "${OPTIONS[@]}" -- sh -e recipe.sh
	may_explain lab
	expect_equal "the explanations" "$(sed '/^softnic: summary:/d; /^softnic:/!d' lab.err)" ''
	expect_match '^softnic: summary: .* 0 failed completions' lab.err
	((${#OPTIONS[@]} == 0)) || expect_match '^softnic: summary: .* [1-9][0-9]+ resent packets' lab.err
}

# recipe HEADING SIZE PROGRAM...: run that recipe, which needs these programs.
recipe() {
	need "${@:3}"
	print_from_manual applications.md "$1" >recipe.sh
	run_recipe "$2"
}

ceph_with_rdma_cm() {
	need ceph-mon ceph-osd rados
	print_from_manual applications.md Ceph |
		sed '/^ms_type/a ms_async_rdma_cm = true\nms_async_rdma_type = iwarp' >recipe.sh
	expect_match '^ms_async_rdma_cm' recipe.sh
	run_recipe 96M
}

# add_recipe NAME COMMAND...: declare the test with and without loss.
add_recipe() {
	TIME_LIMIT=180 add_test "$1/no-loss" "${@:2}"
	TIME_LIMIT=180 add_test "$1/loss" with_fault drop=1% "${@:2}"
}

add_recipe qemu recipe QEMU 32M qemu-system-x86_64
add_recipe ceph recipe Ceph 96M ceph-mon ceph-osd rados
add_recipe ceph-rdma-cm ceph_with_rdma_cm
add_recipe iser recipe iSER 64M tgtd qemu-img
add_recipe udapl recipe uDAPL 12M dapltest
