/* softnic run --check, which must outlive the program in order to fail it. */
#ifndef CLI_SUPERVISOR_H
#define CLI_SUPERVISOR_H

/*
 * Returns only in a child, which is to become the program. The parent passes signals on, and ends
 * as the child does; but with SN_EXIT_FINDING for 0, if any descendant had a finding.
 */
void sn_cli_supervise(void);

#endif
