/* The parent process of softnic run --check, which outlives the program to fail the run. */
#ifndef CLI_SUPERVISOR_H
#define CLI_SUPERVISOR_H

/*
 * Fork, and return only in the child, which is to become the program. The parent passes signals on
 * to the child, and ends with the child's status or signal. If that status is 0 and any descendant
 * had a finding, the parent exits with SN_EXIT_FINDING instead.
 */
void sn_cli_supervise(void);

#endif
