#!/usr/bin/env bash
# PID 1 of the node: a control plane, containerd and a kubelet. cluster.py starts it in private namespaces.
set -euo pipefail

if [[ $$ != 1 || $(awk 'NR == 1 {print $2}' /proc/self/uid_map) == 0 ]]; then
  echo "this runs only in the namespaces of an unprivileged user: use 'make e2e-kubelet'" >&2
  exit 1
fi

hostname node-1
mount -t tmpfs tmpfs /run # hides the host's sockets
mount --bind lib /var/lib
mount --bind log /var/log
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount --bind -o ro /proc/sys /proc/sys
mount --make-rshared /

# The API server listens on the address of the `kubernetes` Service, so pods need no kube-proxy.
ip link set lo up
ip addr add 10.96.0.1/32 dev lo
ip link add cni0 address 02:00:00:00:00:01 type bridge
ip addr add 10.88.0.1/24 dev cni0
ip link set cni0 up

start() { "$@" >"log/$1.log" 2>&1 & }

start etcd --data-dir=etcd --unsafe-no-fsync
start kube-apiserver --etcd-servers=http://127.0.0.1:2379 \
  --bind-address=10.96.0.1 --advertise-address=10.96.0.1 --secure-port=443 \
  --service-cluster-ip-range=10.96.0.0/16 --endpoint-reconciler-type=none --cert-dir=certs \
  --token-auth-file=tokens --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction \
  --kubelet-preferred-address-types=InternalIP \
  --service-account-key-file=sa.key --service-account-signing-key-file=sa.key \
  --service-account-issuer=https://kubernetes.default.svc
start containerd --config=containerd.toml

until ctr version >/dev/null 2>&1; do sleep 0.5; done
for image in images/*.tar; do ctr -n k8s.io images import "$image"; done
until kubectl get --raw /readyz >/dev/null 2>&1; do sleep 0.5; done

start kube-scheduler --kubeconfig=admin.conf --leader-elect=false --secure-port=0
start kube-controller-manager --kubeconfig=admin.conf --leader-elect=false --secure-port=0 \
  --root-ca-file=certs/apiserver.crt --flex-volume-plugin-dir=/var/lib/kubelet/volume-plugins
echo "oomScoreAdj: $(cat /proc/self/oom_score_adj)" >>kubelet.yaml # it may not be lowered
start kubelet --kubeconfig=kubelet.conf --node-ip=10.88.0.1 --config=kubelet.yaml
touch booted

# bash stays, to reap containerd's shims.
wait
