"""Use softnic lab at a terminal, as a person would. The argument is the user's shell."""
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


pid, terminal = pty.fork()
if not pid:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A background job, as this is, ignores it.
    # The script has no job control, and can read only if the lab gives the terminal back.
    os.execve("/bin/sh", ["sh", "-c", 'softnic lab; echo "status $?"; read -r word; echo "read $word"'],
              dict(os.environ, SHELL=sys.argv[1], TERM="dumb"))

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
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
