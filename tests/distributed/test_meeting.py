"""How ranks find each other: over TCP, between hosts, and under each launcher."""

import contextlib
import json
import os
import random
import re
import socket
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import PREFIX, ROOT, launcher, messages_in, run
from jobs import free_port

import tiga as tg
from tiga.distributed import TCPTransport

TIGA_RUN = PREFIX / "bin" / "tiga-run"
LOOPBACK = "127.0.0.1"


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("TIGA_TOKEN", "the tests' secret")


@pytest.fixture
def background():
    with ThreadPoolExecutor(8) as threads:
        yield threads.submit


def connection_to(port):
    while True:
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection((LOOPBACK, port))
        time.sleep(0.01)


def check_they_talk(transports):
    for sender in transports:
        for receiver in transports:
            if sender is not receiver:
                sender.send(receiver.rank, {"from": (sender.rank, b"\0")})
                assert receiver.receive(sender.rank) == {"from": (sender.rank, b"\0")}


@pytest.mark.parametrize("address", [LOOPBACK, "::1", "localhost"])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_any_rank_hosts_and_they_start_in_any_order(background, address, order):
    port, calls = free_port(), []
    for rank in order:
        meet = TCPTransport.host if rank == 1 else TCPTransport.join
        calls.append(background(meet, rank, 3, host=address, port=port))
        time.sleep(0.1)
    transports = [call.result() for call in calls]
    assert [each.port for each in transports] == [port if rank == 1 else None for rank in order]
    check_they_talk(transports)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((address, port))


def test_strangers_are_dropped_and_the_job_goes_on(background):
    place = {"host": LOOPBACK, "port": free_port()}
    host = background(TCPTransport.host, 0, 3, **place)
    silent = [connection_to(place["port"]) for _ in range(200)]
    for said in (b"GET / HTTP/1.1\r\n\r\n" * 9, b"\xff" * 4096, random.Random(0).randbytes(4096)):
        with connection_to(place["port"]) as stranger:
            greeting = stranger.recv(1000)
            stranger.sendall(said)
            with contextlib.suppress(ConnectionResetError):
                assert stranger.recv(1000) == b""
            assert b"secret" not in greeting
    with pytest.raises(ConnectionError, match="did not accept the secret"):
        TCPTransport.join(1, 3, **place, token="another")
    with pytest.raises(RuntimeError, match="job of 3 ranks"):
        TCPTransport.join(1, 2, **place)
    with pytest.raises(RuntimeError, match="duplicate"):
        TCPTransport.join(0, 3, **place)
    others = [background(TCPTransport.join, rank, 3, **place) for rank in (1, 2)]
    check_they_talk([call.result() for call in (host, *others)])
    for stranger in silent:
        stranger.close()


def test_a_host_without_the_secret_is_refused(background):
    with socket.create_server((LOOPBACK, 0)) as listener:
        joining = background(TCPTransport.join, 1, 2, host=LOOPBACK, port=listener.getsockname()[1])
        with listener.accept()[0] as link:
            link.sendall(b"tigatcp1" + bytes(33))
            link.sendall(link.recv(1000))  # its own proof, sent back
            with pytest.raises(ConnectionError, match="secret"):
                joining.result()


def test_errors_name_the_address_or_the_missing_rank(background):
    port = free_port()
    with pytest.raises(ConnectionError, match=f"rank 1 could not reach .*{LOOPBACK}:{port}"):
        TCPTransport.join(1, 2, host=LOOPBACK, port=port, timeout=0.3)
    with socket.create_server((LOOPBACK, port)):
        with pytest.raises(TimeoutError, match=f"rank 1 got no answer .*{LOOPBACK}:{port}"):
            TCPTransport.join(1, 2, host=LOOPBACK, port=port, timeout=0.3)
        with pytest.raises(ConnectionError, match=f"cannot listen on {LOOPBACK}:{port}"):
            TCPTransport.host(0, 2, host=LOOPBACK, port=port)
    host = background(TCPTransport.host, 0, 4, host=LOOPBACK, port=port, timeout=1)
    for call in background(TCPTransport.join, 2, 4, host=LOOPBACK, port=port), host:
        with pytest.raises(TimeoutError, match="ranks 1, 3 did not join"):
            call.result()


def test_outside_a_runtime_each_wait_has_the_deadline(background):
    place = {"host": LOOPBACK, "port": free_port(), "timeout": 1}
    joining = background(TCPTransport.join, 1, 2, **place)
    host, other = TCPTransport.host(0, 2, **place), joining.result()
    with pytest.raises(TypeError, match="nothing is pickled"):
        host.send(1, object())
    host.send_bytes(1, b"abc")
    with pytest.raises(RuntimeError, match="disagree"):
        other.receive_bytes(0, 4)
    with pytest.raises(TimeoutError, match="waited 1 s for rank 1"):
        host.receive(1)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"rank": 2}, ValueError),
        ({"timeout": float("inf")}, ValueError),
        ({"timeout": 0}, ValueError),
        ({"port": 70000}, ValueError),
        ({"port": None}, TypeError),
        ({"colour": "red"}, TypeError),
    ],
)
def test_wrong_options(options, error):
    with pytest.raises(error, match=next(iter(options))):
        tg.DistributedRuntime.from_provider(
            "tcp", **{"rank": 0, "world_size": 2, "port": 1} | options
        )


def together(commands, environments=None):
    environments = environments or [{}] * len(commands)
    with ThreadPoolExecutor(len(commands)) as threads:
        return list(threads.map(lambda c, e: run(c, env=os.environ | e), commands, environments))


def by_hand(rank, size, rendezvous, *arguments):
    return [TIGA_RUN, *arguments, "--rank", rank, "--world-size", size, "--rendezvous", rendezvous]


def test_the_secret_is_a_private_file_made_on_first_use(tmp_path, monkeypatch):
    monkeypatch.setenv("TIGA_TOKEN", "")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    place = f"{LOOPBACK}:{free_port()}"
    ends = together([by_hand(rank, 4, place, "info", "rmat:4") for rank in range(4)])
    assert [end.returncode for end in ends] == [0] * 4
    (token,) = (tmp_path / "tiga").iterdir()
    assert stat.S_IMODE(token.stat().st_mode) == 0o600
    token.chmod(0o644)
    assert "chmod 600" in run(by_hand(0, 2, place, "info", "rmat:4")).stderr


@pytest.mark.parametrize(
    ("transport", "address"), [("tcp", "10.77.0.1"), ("tcp", "fd77::1"), ("fabric", "10.77.0.1")]
)
def test_two_hosts(network, tmp_path, transport, address):
    script = ROOT / "launch" / "two-hosts", "--host", address, "--transport", transport
    ends = together(
        [
            [*host, *script, "--rank", rank, "--output", tmp_path / f"{rank}.json"]
            for rank, host in enumerate(network.add_pair())
        ]
    )
    for rank, end in enumerate(ends):
        assert end.returncode == 0, end.stderr
        verdict = json.loads((tmp_path / f"{rank}.json").read_text())
        assert (verdict["rank"], verdict["transport"], verdict["correct"]) == (
            rank,
            transport,
            True,
        )
        assert min(verdict["latency_seconds"], verdict["bandwidth_bytes_per_second"]) > 0


def test_a_host_whose_name_means_loopback_to_itself(network, tmp_path):
    """As Debian sets it up. Rank 1 calls it there, and rank 2 must still find rank 1."""
    first, second = network.add_pair()

    def resolving(host, address):
        (hosts := tmp_path / address).write_text(f"{address} head\n")
        return [*host, "sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"', hosts]

    places = [resolving(first, "127.0.1.1")] * 2 + [resolving(second, "10.77.0.1")]
    ends = together([[*at, *by_hand(r, 3, "head:29570", "check")] for r, at in enumerate(places)])
    assert [end.returncode for end in ends] == [0] * 3, ends


def listeners(host):
    return {line.split()[3] for line in run([*host, "ss", "-Hltn"]).stdout.splitlines()}


@contextlib.contextmanager
def running(commands):
    jobs = [subprocess.Popen(map(str, c), stderr=subprocess.PIPE, text=True) for c in commands]
    try:
        yield jobs
    finally:
        for job in jobs:
            job.kill()
            job.communicate()


def test_bind_limits_the_listeners(network):
    hosts = network.add_pair()
    commands = [
        [*host, *by_hand(rank, 3, "10.77.0.1:29570", "check", "--bind", f"10.77.0.{rank + 1}")]
        for rank, host in enumerate(hosts)
    ]
    with running(commands) as jobs:
        while not listeners(hosts[1]):
            assert [job.poll() for job in jobs] == [None, None]
        assert listeners(hosts[0]) == {"10.77.0.1:29570"}
        assert [each.split(":")[0] for each in listeners(hosts[1])] == ["10.77.0.2"]


def test_a_cut_is_found_while_the_heartbeats_still_get_through(network):
    hosts = network.add_pair()
    endless = "pagerank", "rmat:12", "--iterations", 10**12, "--timeout", 2
    commands = [
        [*host, *by_hand(r, 2, "10.77.0.1:29570", *endless)] for r, host in enumerate(hosts)
    ]
    with running(commands) as jobs:
        assert "iterating" in jobs[0].stderr.readline()
        listing = run([*hosts[1], "ss", "-HtinO", "state", "established"]).stdout
        links = re.findall(r"10\.77\.0\.2:(\d+) .* bytes_sent:(\d+)", listing)
        port = max(links, key=lambda link: int(link[1]))[0]
        for host, end in zip(hosts, ("sport", "dport"), strict=True):
            chain = f"chain cut {{ type filter hook input priority 0; tcp {end} {port} drop; }}"
            run([*host, "nft", "-f", "-"], input=f"table inet test {{\n{chain}\n}}\n", check=True)
        for job in jobs:
            (error,) = messages_in(job.communicate(timeout=120)[1], "error")
            assert re.match(r"rank \d died, left or is cut off", error)


GREETING = """
import tiga as tg
with tg.DistributedRuntime.from_env() as runtime:
    print(f"{runtime.transport.name}:{runtime.rank}:{tg.all_reduce(1)} ", end="", flush=True)
"""


def under(name, command):
    """What two ranks print."""
    if name == "srun":  # its variables, as a step without an MPI plugin has them
        step = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_JOB_ID": str(os.getpid()), "SLURM_STEP_ID": "0"}
        step |= {"SLURM_STEP_NODELIST": "127.0.0.[1-2,7],other"}
        ends = together([command] * 2, [step | {"SLURM_PROCID": rank} for rank in "01"])
    elif name == "torchrun":
        words = "--nproc-per-node 2 --no-python --master-addr 127.0.0.1 --master-port"
        ends = [run([PREFIX / "bin" / "torchrun", *words.split(), free_port(), *command])]
    else:
        ends = [run([*launcher(2), *command])]
    assert all(end.returncode == 0 for end in ends), ends
    return "".join(end.stdout for end in ends)


@pytest.mark.parametrize(
    ("name", "used"), [("mpirun", "mpi"), ("torchrun", "tcp"), ("srun", "tcp")]
)
def test_launchers(name, used):
    printed = under(name, [sys.executable, "-c", GREETING])
    assert sorted(printed.split()) == [f"{used}:0:2", f"{used}:1:2"]
    assert under(name, [TIGA_RUN, "check"]).count(f"over {used}") == 1


@pytest.mark.parametrize("transport", ["tcp", "fabric"])
def test_mpirun_introduces_the_ranks_of_other_transports(transport):
    assert f"over {transport}" in under("mpirun", [TIGA_RUN, "check", "--transport", transport])


def test_without_a_launcher_there_is_one_rank(python):
    assert python(GREETING) == "local:0:1"


def test_a_communicator_of_mpi4py():
    script = """
from mpi4py import MPI
import tiga as tg
half = MPI.COMM_WORLD.Split(MPI.COMM_WORLD.rank % 2)
with tg.DistributedRuntime.from_provider("mpi", communicator=half, tag=7):
    print(f"{tg.all_reduce(MPI.COMM_WORLD.rank)},{half.allreduce(1)} ", end="", flush=True)
"""
    done = run([*launcher(3), sys.executable, "-c", script])
    assert (done.returncode, sorted(done.stdout.split())) == (0, ["1,1", "2,2", "2,2"]), done.stderr


def test_an_error_does_not_hang_in_mpi4pys_finalize():
    script = """
from mpi4py import MPI
import os, signal, tiga as tg
with tg.DistributedRuntime.from_provider("mpi", timeout=2) as runtime:
    if runtime.rank == 1:
        os.kill(os.getpid(), signal.SIGSTOP)
"""
    done = run([*launcher(2), sys.executable, "-c", script])
    assert done.returncode != 0
    assert "rank 1 has been silent" in done.stderr


def test_a_communicator_of_another_mpi_is_refused(python):
    script = """
    import types, tiga as tg
    try:
        tg.DistributedRuntime.from_provider("mpi", communicator=types.SimpleNamespace(py2f=int))
    except ValueError as error:
        print(error)
    """
    assert "another MPI" in python(script)
