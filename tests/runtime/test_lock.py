import subprocess
import sys

INTERRUPTED = """
import signal, threading
from separatrix.runtime.lock import Lock
signal.signal(signal.SIGALRM, signal.default_int_handler)
lock = Lock()
for _ in range(2000):
    try:
        signal.setitimer(signal.ITIMER_REAL, 1e-4)
        while True:
            lock.call(int)
    except KeyboardInterrupt:
        pass
threading.Thread(target=lock.call, args=[lambda: print("free")]).start()
"""


def test_no_interrupt_leaves_the_lock_held():
    done = subprocess.run([sys.executable, "-c", INTERRUPTED], capture_output=True, timeout=60)
    assert done.stdout.split() == [b"free"]
