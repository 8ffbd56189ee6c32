"""Use softnic lab at a terminal, as a person would. The arguments are `job`, or `shell SHELL COMMAND`."""
import os
import pty
import select
import signal
import sys

seen = ""


def expect(text):
    global seen
    while text not in seen:
        if not select.select([terminal], [], [], 20)[0]:
            sys.exit(f"no {text!r} in {seen!r}")
        output = os.read(terminal, 4096).decode()
        print(output, end="", flush=True)
        seen += output
    seen = seen.split(text, 1)[1]


def press(keys, answer):
    os.write(terminal, keys.encode())
    expect(answer)


def start(argv, **variables):
    global pid, terminal
    pid, terminal = pty.fork()
    if not pid:
        for number in signal.SIGINT, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU:
            signal.signal(number, signal.SIG_DFL)  # A background job, as this is, may ignore them.
        os.execvpe(argv[0], argv, dict(os.environ, TERM="dumb", **variables))


def use_a_shell(shell, command):
    # The script has no job control, and can read only if the lab gives the terminal back.
    start(["sh", "-c", command + '; echo "status $?"; read -r word; echo "read $word"'], SHELL=shell)
    press("PS1=$(hostname)'> '\n", "h1> ")
    press("softnic on h2 'echo on-$(hostname); exec sleep 60'\n", "on-h2")
    press("\x1a", "Stopped")
    expect("h1> ")
    press("bg; kill %1; wait; echo killed-$?\n", "killed-0")
    press("softnic on h2 'true; sed s/typed/read/'\ntyped-text\n", "read-text")
    press("\x03", "h1> ")
    press("echo ended-$?\n", "ended-130")
    press("softnic on h2\n", "softnic on h2")
    press("echo shell-$(hostname); exit\n", "shell-h2")
    expect("h1> ")
    press("exit 7\n", "status 7")
    press("this\n", "read this")


def control_a_job():
    start(["bash", "--norc", "--noediting", "+o", "history"], PS1="outside> ")
    expect("outside> ")
    press("softnic lab -- sh; echo status-$?\nexit 7\n", "status-7")
    # Ctrl-Z, fg and Ctrl-C act on the lab, and on a script that has started it.
    reader = "softnic lab -- sed s/typed/read/"
    for command in reader, f"sh -c '{reader}; exit $?'":
        press(command + "\ntyped-1\n", "read-1")
        press("\x1a", "Stopped")
        press("fg\ntyped-2\n", "read-2")
        press("\x03", "outside> ")
        press("echo status-$?\n", "status-130")
    # A lab in the background stops when it reads.
    press(f"set -b; {reader} &\n", "Stopped")
    press("fg\ntyped-3\n", "read-3")
    press("\x04", "outside> ")
    # A lab that does not read leaves the terminal to the rest of its script or pipeline.
    sleeper = "softnic lab -- sh -c 'echo on-$(hostname); exec sleep 60'"
    press(f"{sleeper} | (head -1; exec sed s/typed/read/ /dev/tty)\n", "on-h1")
    press("typed-4\n", "read-4")
    press("\x03", "outside> ")
    with open("loop", "w") as script:
        script.write(f"while :; do {sleeper}; done\n")
    press("bash loop\n", "on-h1")
    press("\x1a", "Stopped")
    press("bg; kill -INT %%; wait -f %%\n", "Interrupt")
    press("bash loop\n", "on-h1")
    press("\x03", "outside> ")
    press("echo status-$?; exit 0\n", "status-130")


{"shell": use_a_shell, "job": control_a_job}[sys.argv[1]](*sys.argv[2:])
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
