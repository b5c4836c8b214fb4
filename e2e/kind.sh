#!/usr/bin/env bash
# Runs a command against a new kind cluster that has muster installed from this checkout, then deletes it.
set -euo pipefail
cd "$(dirname "$0")/.."

for program in docker kind kubectl; do
  command -v "$program" >/dev/null || { echo "this needs $program on PATH; 'make e2e' does not" >&2; exit 1; }
done

cluster=muster-e2e-$$
image=$(awk '$1 == "image:" {print $2}' manifests/deployment.yaml)
KUBECONFIG=$(mktemp)
export KUBECONFIG
trap 'kind delete cluster --name "$cluster"; rm -f "$KUBECONFIG"' EXIT

docker build --tag "$image" .
kind create cluster --name "$cluster" --wait 2m
kind load docker-image --name "$cluster" "$image"
kubectl apply -k manifests
if ! { kubectl -n muster-system rollout status deployment/muster --timeout 3m &&
  MUSTER_E2E_KUBECONFIG=$KUBECONFIG "$@"; }; then
  kubectl -n muster-system logs --selector app.kubernetes.io/name=muster --prefix --tail 200
  exit 1
fi
