"""`rollout`: whether the workloads of a manifest reach their replicas once it is applied."""
