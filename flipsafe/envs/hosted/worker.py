"""The script of a worker process: builds an `EnvGroup`, then answers calls to its methods over a socket.

Like env_group.py, it also runs in the official package's interpreter, and imports nothing from flipsafe.
"""

import os
import sys
import threading
from functools import partial
from multiprocessing.connection import Connection
from pkgutil import resolve_name

PROTOCOL = 4  # NumPy 2 warns at the arrays that NumPy 1 pickles under protocol 5


def exit_with_parent() -> None:
    """The parent holds our standard input and never writes to it, so this read ends only when it dies."""
    os.read(0, 1)
    os._exit(1)


def serve(connection: Connection) -> None:
    threading.Thread(target=exit_with_parent, daemon=True).start()
    connection.send((None, None))
    import cloudpickle  # only after the greeting, which has a time limit
    from env_group import EnvGroup, explain

    del sys.path[0]  # this folder, whose modules must not hide the user's
    method = None
    while method != "close":
        message = connection.recv_bytes()
        try:
            method, *arguments = cloudpickle.loads(message)
            if method == "start":
                (function, argument), *settings = arguments
                group = EnvGroup(partial(resolve_name(function), argument), *settings)
                method, arguments = "describe", []
            reply = cloudpickle.dumps((getattr(group, method)(*arguments), None), PROTOCOL)
        except Exception as error:
            reply = cloudpickle.dumps((None, explain(error)), PROTOCOL)
        connection.send_bytes(reply)


if __name__ == "__main__":
    try:
        serve(Connection(int(sys.argv[1])))
    except (EOFError, ConnectionError):
        sys.exit(1)  # the parent has gone
