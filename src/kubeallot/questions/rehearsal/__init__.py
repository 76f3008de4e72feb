"""What `drain` and `rollout` share: playing a change several ways, and explaining a pod that does not run."""
