# shellcheck shell=bash
# The recipes of docs/applications.md for Debian's packages. Each checks its own data.

# shellcheck source=tests/harness/shell/lab.sh
source "$SRCDIR/tests/harness/shell/lab.sh"
# shellcheck source=tests/harness/shell/manual.sh
source "$SRCDIR/tests/harness/shell/manual.sh"

PAGE=docs/applications.md

# run_recipe SIZE: under the page's command, recipe.sh succeeds and moves at least SIZE, where the
# page asks for 1M. Lost packets, if any, were resent.
# shellcheck disable=SC2153 # OPTIONS is from lib.sh
run_recipe() {
	need_lab
	print_from_manual $PAGE recipe.sh | sed "s/--require-rdma 1M/--require-rdma $1 ${OPTIONS[*]}/" >block.sh
	expect_match "--require-rdma $1 " block.sh
	run_block
	may_explain block
	expect_equal "the explanations" "$(sed '/^softnic: summary:/d; /^softnic:/!d' block.err)" ''
	expect_match '^softnic: summary: .* 0 failed completions' block.err
	((${#OPTIONS[@]} == 0)) || expect_match '^softnic: summary: .* [1-9][0-9]+ resent packets' block.err
}
block_is_run $PAGE recipe.sh

# recipe SIZE PROGRAM...: run the recipe that has the first of these programs, and needs them all.
recipe() {
	need "${@:2}"
	print_from_manual $PAGE "$2" >recipe.sh
	run_recipe "$1"
}

ceph_with_rdma_cm() {
	need ceph-mon ceph-osd rados
	print_from_manual $PAGE ceph-mon |
		sed '/^ms_type/a ms_async_rdma_cm = true\nms_async_rdma_type = iwarp' >recipe.sh
	expect_match '^ms_async_rdma_cm' recipe.sh
	run_recipe 96M
}

# add_recipe NAME COMMAND...: declare the test with and without loss.
add_recipe() {
	[[ $2 != recipe ]] || block_is_run $PAGE "$4"
	TIME_LIMIT=180 add_test "$1/no-loss" "${@:2}"
	TIME_LIMIT=180 add_test "$1/loss" with_fault drop=1% "${@:2}"
}

add_recipe qemu recipe 32M qemu-system-x86_64
add_recipe ceph recipe 96M ceph-mon ceph-osd rados
add_recipe ceph-rdma-cm ceph_with_rdma_cm
add_recipe iser recipe 64M tgtd qemu-img
add_recipe udapl recipe 12M dapltest

for program in valkey-server nvmf_tgt hg_perf_server gloo_test transfer_engine_validator 'client --servers'; do
	block_cannot_run $PAGE "$program" "the recipe needs a program from source, which CI does not build"
done
