# shellcheck shell=bash
# softnic exercise, without a compiler. interop/exercises_test.sh checks every exercise.

starts_an_exercise() {
	run list softnic exercise
	expect_match '^ring +a ring buffer' list.out
	echo mine >ring.h
	run copy softnic exercise ring
	expect_match 'give_up\("ring_put\(\) is not written yet"\)' ring.c
	expect_count 0 'SOLUTION|ibv_post_send' ring.c
	expect_equal "the student's own file" "$(<ring.h)" mine
	run solution softnic exercise ring --solution
	expect_match ibv_post_send solution.out
	run_to_status 125 check env CC=no-such-cc softnic exercise ring --check
	expect_explanation check "compiler 'no-such-cc' was not found"
}
add_test start starts_an_exercise
