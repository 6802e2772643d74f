"""A stand-in for a training job, whose first argument says what it does. It sets its simulated GPU's utilization."""

import os
import signal
import socket
import sys
import threading
import time

RANK = os.environ.get("GPUWRAP_RANK", "0")
LOCK = threading.Lock()


def set_utilization(percent):
    with open(f"next-{RANK}", "w") as out:
        out.write(str(percent))
    os.replace(f"next-{RANK}", f"util/{RANK}")


def announce():
    with open(f"ready-{RANK}", "w") as out:
        print(os.getpid(), file=out)


def hold_lock(held):
    with LOCK:
        held.set(); time.sleep(600)  # holder


def save_checkpoint(password):
    held = threading.Event()
    threading.Thread(target=hold_lock, args=(held,), daemon=True).start()
    held.wait()
    announce(); LOCK.acquire()  # stuck


def exchange():
    announce(); time.sleep(600)  # waiting


def after_signal(*_):
    time.sleep(600)


def hang():
    signal.signal(signal.SIGUSR1, after_signal)
    if RANK == "1":
        save_checkpoint("hunter" + str(42))
    exchange()


def prepare():
    time.sleep(3)  # preparing


def load():
    set_utilization(0)
    time.sleep(0.9)  # loading


def compute():
    set_utilization(95)
    time.sleep(1.4)


def train():
    prepare()
    for _ in range(5):
        compute()
        load()
    compute()


def answer(listener):
    """Answers as NCCL's RAS thread would."""
    while True:
        with listener.accept()[0] as client, client.makefile("rw") as stream:
            open(f"asked-{RANK}", "w").write("yes")
            for reply in "SERVER PROTOCOL 2", "OK", open("status").read():
                stream.readline()
                print(reply, file=stream, flush=True)


def serve():
    port = int(os.environ["NCCL_RAS_ADDR"].split(":")[1])
    listener = socket.create_server(("127.0.0.1", port), reuse_port=True)
    threading.Thread(target=answer, args=(listener,), daemon=True).start()
    exchange()


globals()[sys.argv[1]]()
