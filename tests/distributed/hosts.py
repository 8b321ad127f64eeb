"""Hosts made of network namespaces, for tests and benchmarks."""

import os
import subprocess


class Network:
    def __init__(self):
        self._names = []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for name in self._names:
            subprocess.run(["ip", "netns", "delete", name], check=True)

    def add_host(self):
        """Returns the words that run a command there. It raises OSError without the right to."""
        name = f"tiga-{os.getpid()}-{len(self._names)}"
        made = subprocess.run(["ip", "netns", "add", name], capture_output=True, text=True)
        if made.returncode != 0:
            raise PermissionError(made.stderr)
        self._names.append(name)
        inside = ["ip", "netns", "exec", name]
        subprocess.run([*inside, "ip", "link", "set", "lo", "up"], check=True)
        return inside

    def add_pair(self):
        """Two hosts whose devices `link0` are joined, at 10.77.0.1 and .2, and fd77::1 and ::2."""
        hosts = self.add_host(), self.add_host()
        ends = [["name", "link0", "netns", host[-1]] for host in hosts]
        subprocess.run(
            ["ip", "link", "add", *ends[0], "type", "veth", "peer", *ends[1]], check=True
        )
        for number, host in enumerate(hosts, 1):
            for command in (
                f"address add 10.77.0.{number}/24 dev link0",
                f"address add fd77::{number}/64 dev link0 nodad",
                "link set link0 up",
            ):
                subprocess.run([*host, "ip", *command.split()], check=True)
        return hosts
