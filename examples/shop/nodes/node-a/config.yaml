apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
kubeReserved: {cpu: 80m, memory: 1Gi}
evictionHard: {memory.available: 100Mi}
