"""Waits at the bottom of an awkward stack, and writes that down as Python itself sees it."""

import asyncio
import json
import os
import sys
import threading
import time


def wait(name):
    frames, frame = [], sys._getframe(1)
    while frame:
        code = frame.f_code
        frames.append([getattr(code, "co_qualname", code.co_name), os.path.basename(code.co_filename), frame.f_lineno])
        frame = frame.f_back
    with open(name + ".tmp", "w") as out:
        json.dump(frames, out)
    os.rename(name + ".tmp", name)
    time.sleep(600)


class Größe:
    def __init__(self, last):
        if last:
            sorted([1], key=lambda _: 学习())

    @property
    def value(self):
        return list(
            generate(),
        )


def 学习():
    far = {"wait": wait}
    exec(compile("def far():\n    x = 1\n" + "\n" * 5000 + "    wait('main.json')", "far😀.py", "exec"), far)
    far["far"]()


def generate():
    for step in range(5000):  # for the interpreter to specialise the call
        try:
            yield Größe(step == 4999)
        finally:
            pass


async def main():
    await asyncio.sleep(0)
    return Größe(False).value


threading.Thread(target=lambda: wait("thread.json"), daemon=True).start()
asyncio.run(main())
