"""The rules of kube-controller-manager: which pods a workload creates and deletes, and what a budget allows.

Everything here is a function of the objects that it is given. The simulation carries out what it says.
"""
