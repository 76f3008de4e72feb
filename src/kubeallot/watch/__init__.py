"""`kubeallot watch`: follows a live cluster, reports what is wrong in it, and checks the engine against it.

`sources` lists and watches each kind, and `view` keeps the objects in one long-lived ClusterState. Two
readers use that state. `findings` asks `why` about it every few seconds. `checker` sees each change just
before it is stored, and opens a check when a kubelet or the scheduler has something to decide.

A check follows three rules, so that its count can be trusted.

1. The prediction is made from the objects as they stood before the outcome was reported.
2. The real component may have seen the cluster a little earlier or later than we did. The prediction is
   therefore repeated for those views too. If they give different answers, there was a race.
3. A race or an assumption makes the check `unknown`, whether or not the prediction came true. Otherwise only
   the failures would be set aside, and the share of `agreed` would mean nothing.

Nothing here writes to the cluster.
"""
