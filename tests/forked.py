"""`bl` without its start-up, for scripts that call it dozens of times.

`serve SOCKET` imports everything once. `SOCKET ARGUMENTS...` has it fork, and run with the caller's streams and folder.
Signals are passed on, and the command is killed if its caller is.
"""

import os
import signal
import socket
import sys


def serve(address):
    import socketserver
    import threading

    import bltools
    from bltools.cli.main import main

    for name in bltools.COMMANDS:
        getattr(bltools, name)
    for name in ("cluster", "stages.course", "models.choosing", "models.supervised", "models.adversarial"):
        __import__(f"bltools.{name}")
    rirs = bltools.rir({"room": {"size": [4, 4, 3], "rt60": 0.2}, "array": {"preset": "uma8"}}, records=1, threads=1)
    bltools.baseline(bltools.mix(rirs, signals="bsar", threads=1), threads=1).rows()

    class Run(socketserver.BaseRequestHandler):
        def handle(self):
            message, streams, _, _ = socket.recv_fds(self.request, 1 << 16, 3)
            folder, *arguments = message.decode().split("\0")
            os.chdir(folder)
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
            sys.argv[1:] = arguments
            signal.signal(signal.SIGINT, signal.default_int_handler)  # a run in the background would ignore it
            threading.Thread(target=self.relay, daemon=True).start()
            try:
                main()
            except SystemExit as end:
                sys.stdout.flush()
                self.request.send(bytes([end.code or 0]))

        def relay(self):
            while True:
                signal.pthread_kill(threading.main_thread().ident, (self.request.recv(1) or [signal.SIGKILL])[0])

    class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
        pass

    with Server(address, Run) as server:
        print("ready", flush=True)
        server.serve_forever()


def call(address, *arguments):
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(address)
        socket.send_fds(server, ["\0".join([os.getcwd(), *arguments]).encode()], [0, 1, 2])
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, frame: server.send(bytes([number])))
        sys.exit((server.recv(1) or [1])[0])


if __name__ == "__main__":
    serve(sys.argv[2]) if sys.argv[1] == "serve" else call(*sys.argv[1:])
