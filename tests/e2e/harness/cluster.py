"""A real Kubernetes node and a real Docker engine, in a lab guest that follows the host's clock.

The control plane runs on this machine's loopback. The kubelet changes sysctls, and runs only in the
guest. Debian's packages are unpacked, not installed, so that no service starts here.
"""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from . import cannot_run, free_port, wait_for
from .exporter import Client
from .guest import LAB, PATIENCE
from .system import output

CONDA = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "pmu-conda"
PACKAGES = "containerd runc containernetworking-plugins docker.io tini".split()
MODULES = "overlay llc stp bridge veth".split()
SANDBOX = "localhost/sandbox:1"
JOBS = """while [ ! -e stop ]; do
    for job in *.job; do
        [ -e "$job" ] && mv "$job" running || continue
        sh -e running >output 2>&1; echo $? >status; mv status "$job.end"
    done
    sleep 0.5
done"""


def tool(name):
    for found in CONDA.glob(f"*/bin/{name}"):
        return found
    cannot_run(f"needs {name}: run scripts/setup conda-test conda-test-all")


class Node(Client):
    """For a `with` block. Its requests go to what `publish()` last chose."""

    def __init__(self, folder):
        super().__init__(free_port())
        self.folder, self.api_port, self.jobs = folder, free_port(), count()
        self.processes = ExitStack()

    def start(self, *command):
        log = open(self.folder / f"{Path(command[0]).name}.log", "w")
        process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        self.processes.callback(process.wait)
        self.processes.callback(process.kill)
        return process

    def __enter__(self):
        with self.processes:
            self.guest = self.start(
                LAB / "lab", "--systemd", f"--port={self.port}", f"--reach={self.api_port}",
                "--memory-only-nodes=4", "--topology=sockets=1,cores=1,threads=1",
                "--append=apparmor=0", f"--timeout={2 * PATIENCE}", "ice-lake", "sh", "-c", JOBS)
            self.unpack()
            self.processes = self.processes.pop_all()
        return self

    def __exit__(self, *_):
        self.processes.close()

    def run(self, script):
        """In the guest."""
        name = f"{next(self.jobs)}.job"
        (self.folder / "next").write_text(f"export PATH=/usr/local/bin:$PATH\n{script}")
        (self.folder / "next").rename(self.folder / name)
        end = self.folder / f"{name}.end"
        wait_for(lambda: end.exists() or self.guest.poll() is not None, script, PATIENCE)
        text = (self.folder / "output").read_text().strip()
        assert end.read_text().strip() == "0", f"{script}: {text}"
        return text

    def service(self, name, command):
        self.run(f"systemd-run -q --unit={name} -p Delegate=yes -p KillMode=process "
                 f"-p StandardError=file:$PWD/{name}.log -E PATH=$PATH {command}")

    def unpack(self):
        kernel = f"linux-image-{self.run('uname -r')}"
        debs = self.folder / "debs"
        debs.mkdir()
        output("apt-get", "-qq", "download", kernel, *PACKAGES, cwd=debs)
        for deb in debs.glob("*.deb"):
            wanted = [f"*/{name}.ko" for name in MODULES] if kernel in deb.name else ["./usr"]
            output("sh", "-c", 'dpkg-deb --fsys-tarfile "$0" | tar -x --wildcards "$@"', deb,
                   *wanted, cwd=debs)
        self.run(f"""
            mount --make-rshared /
            for name in {' '.join(MODULES)}; do
                /busybox insmod $(find debs/lib -name $name.ko)
            done
            mkdir -p /usr/local/bin; ln -sf $PWD/debs/usr/*bin/* /usr/local/bin
            echo '127.0.0.1 localhost' >/etc/hosts; touch /etc/resolv.conf
            /busybox ip route add default via 10.0.2.2
            echo follow >/proc/model_pmu""")

    def publish(self, address):
        self.run("systemctl stop relay.service 2>/dev/null || true; systemctl reset-failed")
        self.service("relay", f"systemd-socket-activate -l {self.port} "
                              f"/usr/lib/systemd/systemd-socket-proxyd {address}")

    # ---- Kubernetes ----

    def write(self, name, document):
        (self.folder / name).write_text(json.dumps(document))

    def write_kubeconfig(self, name, host):
        cluster = {"server": f"https://{host}:{self.api_port}", "insecure-skip-tls-verify": True}
        self.write(name, {
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": {"token": "lab"}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}]})

    @property
    def environment(self):
        """For kubectl and helm."""
        path = f"{tool('kubectl').parent}:{tool('helm').parent}:{os.environ['PATH']}"
        return {"PATH": path, "HOME": self.folder, "KUBECONFIG": self.folder / "kubeconfig"}

    def kubectl(self, *words):
        return output(tool("kubectl"), *words, env=self.environment)

    def start_control_plane(self):
        clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self.start(tool("etcd"), f"--listen-client-urls={clients}", f"--listen-peer-urls={peers}",
                   f"--advertise-client-urls={clients}", "--unsafe-no-fsync")
        output("openssl", "genrsa", "-out", self.folder / "key.pem", "2048")
        (self.folder / "tokens").write_text("lab,lab,lab,system:masters\n")
        self.start(tool("kube-apiserver"), f"--etcd-servers={clients}", "--bind-address=127.0.0.1",
                   f"--secure-port={self.api_port}", "--advertise-address=127.0.0.1",
                   "--endpoint-reconciler-type=none", "--cert-dir=certs",
                   "--token-auth-file=tokens", "--service-account-key-file=key.pem",
                   "--service-account-signing-key-file=key.pem",
                   "--service-account-issuer=lab", "--service-cluster-ip-range=10.96.0.0/24",
                   "--disable-admission-plugins=TaintNodesByCondition")
        self.write_kubeconfig("kubeconfig", "127.0.0.1")
        ready = [tool("kubectl"), "get", "--raw=/readyz"]
        wait_for(lambda: not subprocess.run(ready, env=self.environment,
                                            capture_output=True).returncode, "the API", pause=1)
        shared = ["--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0"]
        self.start(tool("kube-scheduler"), *shared)
        self.start(tool("kube-controller-manager"), *shared,
                   "--controllers=daemonset,serviceaccount,namespace,garbagecollector")

    def start_kubelet(self, archives):
        shutil.copy(tool("kubelet"), self.folder)
        self.write_kubeconfig("guest-kubeconfig", "10.0.2.100")
        self.write("bridge.conf", {
            "cniVersion": "0.4.0", "name": "lab", "type": "bridge", "isGateway": True,
            "ipam": {"type": "host-local", "subnet": "10.88.0.0/24"}})
        self.write("kubelet.json", {
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
            "cgroupDriver": "systemd", "makeIPTablesUtilChains": False, "enableServer": False,
            "localStorageCapacityIsolation": False, "imageGCHighThresholdPercent": 100,
            "evictionHard": {"memory.available": "1Mi"}, "runtimeRequestTimeout": "10m",
            "authentication": {"webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"}})
        (self.folder / "containerd.toml").write_text(f"""version = 2
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{SANDBOX}"
            cni = {{bin_dir = "{self.folder}/debs/usr/lib/cni", conf_dir = "{self.folder}/cni"}}
            [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
            runtime_type = "io.containerd.runc.v2"
            options = {{SystemdCgroup = true}}
            """)
        self.run("mkdir cni; mv bridge.conf cni")
        self.service("containerd", "containerd --config $PWD/containerd.toml")
        self.run("until ctr version; do sleep 1; done")
        for archive in archives:
            self.run(f"ctr -n k8s.io images import {archive}")
        self.service("kubelet", "$PWD/kubelet --config=$PWD/kubelet.json --hostname-override=node "
                                "--kubeconfig=$PWD/guest-kubeconfig --node-ip=10.0.2.15")

    def ready_pod(self, namespace, selector):
        """Waits for one, and returns it."""
        def found():
            listed = self.kubectl("get", "pods", "-n", namespace, "-l", selector, "-o", "json")
            for pod in json.loads(listed)["items"]:
                statuses = pod["status"].get("containerStatuses", [])
                assert not any(each["restartCount"] > 2 for each in statuses), statuses
                if any(each["ready"] for each in statuses) and (
                        "deletionTimestamp" not in pod["metadata"]):
                    return pod

        return wait_for(found, f"a pod with {selector}", PATIENCE, pause=3)
