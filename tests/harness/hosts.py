"""Two real hosts on one machine: network namespaces with their own host names, IPC and /dev/shm."""

import contextlib
import os
import secrets
import shlex
import shutil
import signal
import subprocess
import time

import pytest

from harness import launchers

ADDRESSES = {"host-a": "192.0.2.1", "host-b": "192.0.2.2"}
INTERFACE = "eth0"

# Stands in for ssh.
AGENT = """#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
host=$1
shift
exec {ip} netns exec "{prefix}$host" unshare --uts --ipc --mount sh -ec '
    echo "$1" > /proc/sys/kernel/hostname
    mount --bind "$2" /etc/hosts
    mount -t tmpfs tmpfs /dev/shm
    exec sh -c "$3"' agent "$host" {hosts_file} "$*"
"""


@contextlib.contextmanager
def two_hosts(folder, ranks_per_host):
    """Give a launcher that fills the first host, then the second. Skips where they cannot be made."""
    ip = shutil.which("ip") or shutil.which("ip", path="/usr/sbin:/sbin")
    if ip is None or shutil.which("unshare") is None:
        pytest.skip("network namespaces need the ip and unshare commands (iproute2, util-linux)")
    prefix = f"ompi-py-{secrets.token_hex(4)}-"
    with contextlib.ExitStack() as cleanup:
        try:
            for host in ADDRESSES:
                _run(ip, "netns", "add", prefix + host)
                cleanup.callback(_remove_namespace, ip, prefix + host)
            _connect(ip, prefix)
            agent = _write_agent(folder, ip, prefix)
            _run(agent, "host-a", "true")
        except subprocess.CalledProcessError as error:
            if not any(words in error.stderr.lower() for words in ("permission denied", "not permitted")):
                raise RuntimeError(f"{error}: {error.stderr}") from None
            pytest.skip(f"no right to make network namespaces: {error.stderr.strip()}")
        yield _launcher(agent, ranks_per_host)


def _run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=60).stdout


def _connect(ip, prefix):
    first, second = (("name", INTERFACE, "netns", prefix + host) for host in ADDRESSES)
    _run(ip, "link", "add", *first, "type", "veth", "peer", *second)
    for host, address in ADDRESSES.items():
        _run(ip, "-n", prefix + host, "address", "add", f"{address}/24", "dev", INTERFACE)
        # libfabric would pick the IPv6 link-local address, which cannot be bound in its first seconds.
        _run(ip, "-n", prefix + host, "link", "set", INTERFACE, "addrgenmode", "none")
        for interface in ("lo", INTERFACE):
            _run(ip, "-n", prefix + host, "link", "set", interface, "up")
    # The kernel announces the carrier a moment later, and until then the MPI libraries pass the link over.
    deadline = time.monotonic() + 10
    while not all(
        "state UP" in _run(ip, "-n", prefix + host, "link", "show", INTERFACE) for host in ADDRESSES
    ):
        assert time.monotonic() < deadline, "the link between the hosts did not come up"
        time.sleep(0.05)


def _write_agent(folder, ip, prefix):
    hosts_file = folder / "hosts"
    names = {"localhost": "127.0.0.1", **ADDRESSES}
    hosts_file.write_text("".join(f"{address} {name}\n" for name, address in names.items()))
    agent = folder / "agent"
    agent.write_text(AGENT.format(ip=shlex.quote(ip), prefix=prefix, hosts_file=shlex.quote(str(hosts_file))))
    agent.chmod(0o700)
    return str(agent)


def _launcher(agent, ranks_per_host):
    hosts = ",".join(f"{host}:{ranks}" for host, ranks in zip(ADDRESSES, ranks_per_host, strict=True))
    if launchers.is_open_mpi():
        options = ("--prtemca", "plm_ssh_agent", agent, "--host", hosts)
        inner = launchers.open_mpi(*options, btl="self,sm,tcp", interface=INTERFACE)
    else:
        options = ("-launcher", "rsh", "-launcher-exec", agent, "-localhost", "host-a", "-hosts", hosts)
        inner = launchers.Launcher([launchers.mpiexec(), *options], launchers.mpich_tcp_env(INTERFACE))
    return launchers.Launcher([agent, "host-a", *inner.command], inner.env)


def _remove_namespace(ip, name):
    # Launcher daemons detach from the job's session; all that runs in this namespace is ours.
    for pid in _run(ip, "netns", "pids", name).split():
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)
    _run(ip, "netns", "delete", name)
