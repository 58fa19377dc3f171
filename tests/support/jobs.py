"""Runs a function on each process of a real job, on loopback."""

import importlib
import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path


def run_job(function, *arguments, size=2, timeout=240, **environment):
    """Returns what the function gives on each rank, as JSON holds it. `PORTS` has free ports."""
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(size)]
        ports = [each.getsockname()[1] for each in sockets]
    module = Path(function.__code__.co_filename)
    paths = [module.parent, Path(__file__).parents[1], os.environ.get("PYTHONPATH")]
    environment |= {
        "PYTHONPATH": os.pathsep.join(map(str, filter(None, paths))),
        "PORTS": json.dumps(ports),
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(ports[0]),
        "WORLD_SIZE": str(size),
        "LOCAL_WORLD_SIZE": str(size),
        "GLOO_SOCKET_IFNAME": "lo",
        "HF_HUB_OFFLINE": "1",
    }
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        log = stack.enter_context(open(folder / "log", "a"))
        processes = []
        for rank in map(str, range(size)):
            command = [sys.executable, "-m", "support.jobs", module.stem, function.__name__]
            command += [folder / rank, *arguments]
            own = {**os.environ, **environment, "RANK": rank, "LOCAL_RANK": rank}
            processes.append(subprocess.Popen(command, env=own, stdout=log, stderr=log, cwd=folder))
            stack.callback(processes[-1].wait)
            stack.callback(processes[-1].kill)
        try:
            has_succeeded = all(process.wait(timeout) == 0 for process in processes)
        except subprocess.TimeoutExpired:
            has_succeeded = False
        assert has_succeeded, (folder / "log").read_text()[-8000:]
        return [json.loads((folder / str(rank)).read_text()) for rank in range(size)]


if __name__ == "__main__":
    module, name, result, *arguments = sys.argv[1:]
    function = getattr(importlib.import_module(module), name)
    Path(result).write_text(json.dumps(function(int(os.environ["RANK"]), *arguments)))
