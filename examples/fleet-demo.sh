#!/usr/bin/env bash
# A resize goes Deferred and then through, on a private cluster with one simulated node.
set -euo pipefail
here=$(dirname "$0")
output=$(mktemp)

kubeallot fleet "$here/fleet-demo.yaml" --start-cluster >"$output" &
fleet=$!
trap 'kill "$fleet" 2>/dev/null && wait "$fleet"; rm -f "$output"' EXIT
until grep -q '^export KUBECONFIG=' "$output"; do
  kill -0 "$fleet" 2>/dev/null || exit 2
  sleep 0.2
done
source "$output"
export KUBECACHEDIR=${KUBECONFIG%/*}/kubectl-cache

step() { printf '\n# %s\n' "$1"; }
run() { printf '$ %s\n' "$*"; "$@"; }
show() {
  kubectl get pods -o custom-columns="$(printf '%s,' POD:.metadata.name NODE:.spec.nodeName \
    'DESIRED:.spec.containers[0].resources.requests.cpu' \
    'ACTUAL:.status.containerStatuses[0].resources.requests.cpu'
    )"'RESIZE:.status.conditions[?(@.type=="PodResizePending")].reason'
}

step "The node has 4 CPUs. The scheduler places web, which asks for 1, and batch, which asks for 2."
run kubectl run web --image app --override-type strategic \
  --overrides '{"spec":{"containers":[{"name":"web","resources":{"requests":{"cpu":"1"}}}]}}'
run kubectl run batch --image app --override-type strategic \
  --overrides '{"spec":{"containers":[{"name":"batch","resources":{"requests":{"cpu":"2"}}}]}}'
run kubectl wait pod --all --for condition=Ready --timeout 180s
show

step "The node has too little CPU free for web to grow to 3, so the resize is Deferred."
run kubectl patch pod web --subresource resize \
  --patch '{"spec":{"containers":[{"name":"web","resources":{"requests":{"cpu":"3"}}}]}}'
run kubectl wait pod web --for condition=PodResizePending --timeout 60s
kubectl get pod web -o 'jsonpath={.status.conditions[?(@.type=="PodResizePending")].message}{"\n"}'
show

step "Once batch is gone, it goes through."
run kubectl delete pod batch
run kubectl wait pod web --for 'jsonpath={.status.containerStatuses[0].resources.requests.cpu}=3' --timeout 60s
show
run kubectl get events --field-selector involvedObject.name=web -o custom-columns=TYPE:.type,REASON:.reason
